// NCCL's API, with a body that the test supplies; or, as IS_CLIENT, a library that is linked with
// it as PyTorch's is.
#include <array>
#include <cstddef>
#include <cstdint>

struct UniqueId {
  std::array<unsigned char, 128> bytes;
};

// NOLINTBEGIN(readability-identifier-naming): the vendors' names.
#if IS_CLIENT
extern "C" {
int ncclAllReduce(const void*, void*, std::size_t, int, int, void*, void*);

int sum_gradients(void* communicator) {
  return ncclAllReduce(nullptr, nullptr, 256, 7, 0, communicator, nullptr) + 100;
}
}
#else
namespace {

struct Communicator {
  int rank;
  int size;
};

int (*body)(const char* name, const std::intptr_t* arguments) = nullptr;

template <class Value>
std::intptr_t word(Value value) {
  return (std::intptr_t)value;
}

template <class... Arguments>
int run(const char* name, Arguments... arguments) {
  const std::array<std::intptr_t, 9> words = {word(arguments)...};
  return body(name, words.data());
}

}  // namespace

extern "C" {

void set_body(decltype(body) function) { body = function; }

int ncclGetVersion(int* version) {
  *version = 21805;
  return 0;
}
const char* ncclGetLastError(void* /*communicator*/) { return "the last warning"; }

int ncclCommCount(const Communicator* communicator, int* size) {
  *size = communicator->size;
  return 0;
}
int ncclCommUserRank(const Communicator* communicator, int* rank) {
  *rank = communicator->rank;
  return 0;
}

int ncclCommInitRank(Communicator** created, int size, UniqueId id, int rank) {
  *created = new Communicator{rank, size};
  return run(__func__, *created, size, id.bytes.back(), rank);
}
// Into the even ranks and the odd ones.
int ncclCommSplit(const Communicator* parent, int color, int key, Communicator** created,
                  void* config) {
  *created = new Communicator{parent->rank / 2, parent->size / 2};
  return run(__func__, parent, color, key, *created, config);
}
// As RCCL does from 8 nodes, on a thread of its own.
Communicator* split_inside(const Communicator* parent) {
  Communicator* created = nullptr;
  ncclCommSplit(parent, parent->rank % 2, 0, &created, nullptr);
  return created;
}
int ncclCommDestroy(void* communicator) { return run(__func__, communicator); }
int ncclCommAbort(void* communicator) { return run(__func__, communicator); }
int ncclCommGetAsyncError(void* communicator, int* error) {
  *error = run(__func__, communicator);
  return 0;
}
int ncclGroupStart() { return run(__func__); }
int ncclGroupEnd() { return run(__func__); }

int ncclAllReduce(const void* from, void* to, std::size_t count, int type, int reduction,
                  void* communicator, void* stream) {
  // As the library does, through the symbols that anybody can stand in front of.
  ncclGroupStart();
  const int result = run(__func__, from, to, count, type, reduction, communicator, stream);
  ncclGroupEnd();
  return result;
}
int ncclReduce(const void* from, void* to, std::size_t count, int type, int reduction, int root,
               void* communicator, void* stream) {
  return run(__func__, from, to, count, type, reduction, root, communicator, stream);
}
int ncclReduceScatter(const void* from, void* to, std::size_t count, int type, int reduction,
                      void* communicator, void* stream) {
  return run(__func__, from, to, count, type, reduction, communicator, stream);
}
int ncclAllToAllv(const void* from, const std::size_t* sent, const std::size_t* sent_places,
                  void* to, const std::size_t* received, const std::size_t* places, int type,
                  void* communicator, void* stream) {
  return run(__func__, from, sent, sent_places, to, received, places, type, communicator, stream);
}
int ncclAlltoAllv(const void* from, const std::size_t* sent, const std::size_t* sent_places,
                  void* to, const std::size_t* received, const std::size_t* places, int type,
                  void* communicator, void* stream) {
  return run(__func__, from, sent, sent_places, to, received, places, type, communicator, stream);
}
int ncclAllReduceWithBias(const void* from, void* to, std::size_t count, int type, int reduction,
                          void* communicator, void* stream, const void* bias) {
  return run(__func__, from, to, count, type, reduction, communicator, stream, bias);
}

#define AMONG_ALL(name)                                                                 \
  int name(const void* from, void* to, std::size_t count, int type, void* communicator, \
           void* stream) {                                                              \
    return run(__func__, from, to, count, type, communicator, stream);                  \
  }
#define ROOTED(name)                                                                              \
  int name(const void* from, void* to, std::size_t count, int type, int root, void* communicator, \
           void* stream) {                                                                        \
    return run(__func__, from, to, count, type, root, communicator, stream);                      \
  }
#define WITH_PEER(name)                                                                           \
  int name(void* data, std::size_t count, int type, int peer, void* communicator, void* stream) { \
    return run(__func__, data, count, type, peer, communicator, stream);                          \
  }
AMONG_ALL(ncclAllGather)
AMONG_ALL(ncclAllToAll)
ROOTED(ncclBroadcast)
ROOTED(ncclGather)
ROOTED(ncclScatter)
WITH_PEER(ncclSend)
WITH_PEER(ncclRecv)
}
#endif
// NOLINTEND(readability-identifier-naming)
