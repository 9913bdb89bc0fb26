// The offsets and bits are PCI Express's, as <linux/pci_regs.h> names them.
#include "topology/input/pci_acs.h"

#include <linux/pci_regs.h>

#include "base/files.h"
#include "topology/machine.h"

namespace ringside::topology {
namespace {

bool redirects_peers(const std::string& config) {
  const auto word_at = [&](std::size_t offset) -> unsigned {
    if (offset + 2 > config.size()) return 0;
    return static_cast<unsigned char>(config[offset]) |
           static_cast<unsigned char>(config[offset + 1]) << 8;
  };
  unsigned offset = PCI_CFG_SPACE_SIZE;
  // Faulty hardware can list its capabilities in a circle.
  for (int left = PCI_CFG_SPACE_EXP_SIZE / 8; left > 0 && offset >= PCI_CFG_SPACE_SIZE; --left) {
    if (word_at(offset) == PCI_EXT_CAP_ID_ACS) {
      return (word_at(offset + PCI_ACS_CTRL) & (PCI_ACS_RR | PCI_ACS_CR)) != 0;
    }
    offset = PCI_EXT_CAP_NEXT(word_at(offset + 2) << 16);
  }
  return false;
}

}  // namespace

std::string redirecting_port(const std::filesystem::path& device) {
  // What reaches a root port has reached the CPU anyway.
  for (Path port = device.parent_path(); parse_bus_id(port.parent_path().filename().string());
       port = port.parent_path()) {
    if (redirects_peers(read_file(port / "config").value_or(""))) return port.filename();
  }
  return "";
}

}  // namespace ringside::topology
