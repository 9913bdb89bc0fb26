// Each kind of Kokkos's events.
#include <Kokkos_Core.hpp>

#include <cstdio>

int main(int count, char** words) {
  const Kokkos::ScopeGuard kokkos(count, words);
  constexpr int kSize = 1000;
  const Kokkos::View<double*> field("field", kSize);
  const Kokkos::View<double*> saved("saved", kSize);
  Kokkos::Profiling::pushRegion("solve");
  double sum = 0;
  for (int step = 0; step < 3; ++step) {
    Kokkos::parallel_for("fill", kSize, [=](int index) { field(index) = index; });
    Kokkos::deep_copy(saved, field);
  }
  Kokkos::parallel_reduce(
      "add up", kSize, [=](int index, double& part) { part += saved(index); }, sum);
  Kokkos::Profiling::popRegion();
  std::uint32_t section = 0;
  Kokkos::Profiling::createProfileSection("output", &section);
  Kokkos::Profiling::startSection(section);
  for (int round = 0; round < 3000; ++round) {
    std::uint32_t brief = 0;
    Kokkos::Profiling::createProfileSection(round < 1500 ? "destroyed" : "leaked", &brief);
    Kokkos::Profiling::startSection(brief);
    Kokkos::Profiling::stopSection(brief);
    if (round < 1500) Kokkos::Profiling::destroyProfileSection(brief);
  }
  std::printf("%.0f\n", sum);
  Kokkos::Profiling::stopSection(section);
  Kokkos::Profiling::markEvent("printed");
}
