// Hooks PyTorch's stores: to identify them, for the rendezvous, and for the waits on their keys.
#include <algorithm>
#include <cstdio>

#include "base/machine.h"
#include "probe/python/own_frames.h"
#include "probe/torch/calls.h"
#include "probe/torch/exceptions.h"
#include "probe/torch/hook.h"

namespace ringside::probe::torch {
namespace {

std::uint64_t hash_text(std::uint64_t hash, std::string_view text) {
  for (const char letter : text) hash = hash_pair(hash, letter);
  return hash_pair(hash, text.size());
}

// A server may call itself "localhost", and its clients may or may not add its domain.
std::uint64_t hash_address(std::string_view host, std::uint16_t port) {
  constexpr auto kOwnNames =
      std::to_array<std::string_view>({"", "localhost", "127.0.0.1", "0.0.0.0", "::", "::1"});
  const HostName own = host_name();
  if (std::ranges::count(kOwnNames, host) > 0) host = text_of(own);
  const bool is_numeric = host.find_first_not_of("0123456789.") == std::string_view::npos;
  return hash_text(port, is_numeric ? host : host.substr(0, host.find('.')));
}

// The store is not told its rank, but the Python that makes it for init_process_group knows. The
// size is 0 for any other store, such as that of torchrun's own processes.
Rendezvous place_in_rendezvous() {
  Rendezvous place;
  python::for_own_frames(4, [&](auto& reader, const python::Frame& frame) {
    std::array<char, 1024> file;
    if (place.size != 0 ||
        !reader.text(frame.file, file).ends_with("/torch/distributed/rendezvous.py")) {
      return;
    }
    python::Variables variables(reader);
    const std::optional<int> rank = variables.local(frame, "rank");
    if (rank) place = {0, *rank, variables.local(frame, "world_size").value_or(0)};
  });
  return place;
}

// The options begin with the port. A server that is given 0 chooses one.
template <class String>
void construct_tcp_store(void (*real)(TcpStore<String>*, const OldString*, const std::uint16_t*),
                         TcpStore<String>* store, const OldString* host,
                         const std::uint16_t* port) {
  // The constructor takes the text away.
  std::array<char, 256> name{};
  assign_text(name, host->text);
  Rendezvous place = place_in_rendezvous();
  place.id = hash_address(text_of(name), *port);
  if (place.size < 2 || is_in_recorded_call || !can_watch_exceptions()) {
    real(store, host, port);
  } else {
    const std::uint64_t serial = begin_creation(place);
    in_recorded_call([&] { real(store, host, port); },
                     [&](auto error) { end_blocking_call(serial, error); });
  }
  set_store_id(store, hash_address(text_of(name), *port != 0 ? *port : store->port) | 1);
}

void construct_file_store(void (*real)(void*, const OldString*, int), void* store,
                          const OldString* path, int size) {
  set_store_id(store, hash_text(0, path->text) | 1);
  real(store, path, size);
}

void construct_prefix_store(void (*real)(void*, const OldString*, const Pointer*), void* store,
                            const OldString* prefix, const Pointer* inner) {
  // Only the prefixes tell apart the groups on a store of another kind.
  const std::uint64_t id = id_of_store(inner->words[0]);
  set_store_id(store, hash_text(id, prefix->text) << 1 | id % 2);
  real(store, prefix, inner);
}

// Without the prefixes that PyTorch adds for a process group, which end in two slashes.
std::string_view users_key(std::string_view key) {
  for (const std::string_view end : {"default_pg/", "//"}) {
    if (const std::size_t at = key.find(end); at != std::string_view::npos) {
      key.remove_prefix(at + end.size());
    }
  }
  return key.substr(std::min(key.find_first_not_of('/'), key.size()));
}

template <class String, class Wait>
void wait_for_keys(std::span<const String> keys, Wait wait) {
  if (is_in_recorded_call || !is_thread_of_rank()) return wait();
  std::array<char, 128> list{};
  std::size_t size = 0;
  for (const String& key : keys) {
    const std::string_view name = users_key(key.text);
    size += std::snprintf(&list[size], list.size() - size, "%s%.*s", size != 0 ? ", " : "",
                          static_cast<int>(name.size()), name.data());
    if (size < list.size()) continue;
    std::copy_n("...", 4, list.end() - 4);
    break;
  }
  std::ranges::replace(list, '\n', ' ');
  const std::uint64_t serial = begin_wait_for_keys(text_of(list));
  in_recorded_call(wait, [&](auto error) { end_wait_for_keys(serial, text_of(list), error); });
}

// Every call of a TCPStore that waits comes here.
template <class String>
void wait_in_tcp_store(void (*real)(void*, const String*, std::size_t, std::int64_t), void* store,
                       const String* keys, std::size_t count, std::int64_t timeout) {
  wait_for_keys(std::span(keys, count), [&] { real(store, keys, count, timeout); });
}

template <class String>
void wait_in_file_store(void (*real)(void*, const Vector<const String>*, const void*), void* store,
                        const Vector<const String>* keys, const void* timeout) {
  wait_for_keys(keys->elements(), [&] { real(store, keys, timeout); });
}

Owned<3> get_from_file_store(Owned<3> (*real)(void*, const OldString*), void* store,
                             const OldString* key) {
  Owned<3> value;
  wait_for_keys(std::span(key, 1), [&] { value = real(store, key); });
  return value;
}

}  // namespace

// A function that takes a string has a name for each kind of string.
void hook_stores(const Module& library) {
  // clang-format off
  const std::array hooks = {
      entry<"8TCPStoreC1ENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKNS_15TCPStoreOptionsE", construct_tcp_store<NewString>>(),
      entry<"8TCPStoreC1ESsRKNS_15TCPStoreOptionsE", construct_tcp_store<OldString>>(),
      entry<"9FileStoreC1ENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEi", construct_file_store>(),
      entry<"9FileStoreC1ESsi", construct_file_store>(),
      entry<"11PrefixStoreC1ENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEN3c1013intrusive_ptrINS_5StoreENS7_6detail34intrusive_target_default_null_typeIS9_EEEE", construct_prefix_store>(),
      entry<"11PrefixStoreC1ESsN3c1013intrusive_ptrINS_5StoreENS1_6detail34intrusive_target_default_null_typeIS3_EEEE", construct_prefix_store>(),
      entry<"8TCPStore6doWaitEN3c108ArrayRefINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEEENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE", wait_in_tcp_store<NewString>>(),
      entry<"8TCPStore6doWaitEN3c108ArrayRefISsEENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE", wait_in_tcp_store<OldString>>(),
      entry<"9FileStore4waitERKSt6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS7_EERKNSt6chrono8durationIlSt5ratioILl1ELl1000EEEE", wait_in_file_store<NewString>>(),
      entry<"9FileStore4waitERKSt6vectorISsSaISsEERKNSt6chrono8durationIlSt5ratioILl1ELl1000EEEE", wait_in_file_store<OldString>>(),
      entry<"9FileStore3getERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE", get_from_file_store>(),
      entry<"9FileStore3getERKSs", get_from_file_store>(),
  };
  // clang-format on
  for (const HookEntry& hook : hooks) hook.install(library, kInC10d);
}

}  // namespace ringside::probe::torch
