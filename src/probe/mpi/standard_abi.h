// As much as the handlers need of the binary interface that chapter 20 of MPI 5.0 prescribes, in
// place of an mpi.h. Its handles are pointers, of which the predefined ones are small numbers.
#pragma once

#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming): MPI's names.
using MPI_Aint = std::intptr_t;
using MPI_Offset = std::int64_t;
using MPI_Count = std::int64_t;

struct MPI_Status {
  int MPI_SOURCE;
  int MPI_TAG;
  int MPI_ERROR;
  int internal[5];
};

enum MPI_Op : std::uintptr_t { MPI_SUM = 0x21, MPI_MIN, MPI_MAX, MPI_PROD };
enum MPI_Comm : std::uintptr_t { MPI_COMM_NULL = 0x100, MPI_COMM_WORLD, MPI_COMM_SELF };
enum MPI_Group : std::uintptr_t { MPI_GROUP_NULL = 0x108 };
enum MPI_Request : std::uintptr_t { MPI_REQUEST_NULL = 0x180 };
enum MPI_Win : std::uintptr_t {};
enum MPI_File : std::uintptr_t {};
enum MPI_Message : std::uintptr_t {};
enum MPI_Info : std::uintptr_t {};
enum MPI_Errhandler : std::uintptr_t {};
enum MPI_Datatype : std::uintptr_t {
  MPI_DATATYPE_NULL = 0x200,
  MPI_INT = 0x209,
  MPI_LONG = 0x20a,
  MPI_LONG_LONG = 0x20b,
  MPI_UNSIGNED = 0x20d,
  MPI_UNSIGNED_LONG = 0x20e,
  MPI_UNSIGNED_LONG_LONG = 0x20f,
  MPI_FLOAT = 0x210,
  MPI_DOUBLE = 0x214,
  MPI_INTEGER = 0x219,
  MPI_REAL = 0x21a,
  MPI_DOUBLE_PRECISION = 0x21c,
  MPI_BYTE = 0x247,
  MPI_INT32_T = 0x250,
  MPI_UINT32_T = 0x251,
  MPI_INT64_T = 0x258,
  MPI_UINT64_T = 0x259,
  MPI_INTEGER4 = 0x2d1,
  MPI_REAL4 = 0x2d2,
  MPI_INTEGER8 = 0x2d9,
  MPI_REAL8 = 0x2da,
};

enum {
  MPI_SUCCESS = 0,
  MPI_ERR_BUFFER = 1,
  MPI_ERR_COUNT = 2,
  MPI_ERR_TYPE = 3,
  MPI_ERR_TAG = 4,
  MPI_ERR_RANK = 6,
  MPI_ERR_ROOT = 8,
  MPI_ERR_GROUP = 9,
  MPI_ERR_OP = 10,
  MPI_ERR_TOPOLOGY = 11,
  MPI_ERR_DIMS = 12,
  MPI_ERR_ARG = 13,

  MPI_ANY_SOURCE = -1,
  MPI_ANY_TAG = -2,
  MPI_PROC_NULL = -3,
  MPI_ROOT = -4,
  MPI_UNDEFINED = -32766,

  MPI_KEYVAL_INVALID = 0,
  MPI_THREAD_SINGLE = 0,
  MPI_THREAD_MULTIPLE = 4096,
  MPI_CART = 211,
  MPI_GRAPH = 212,
  MPI_DIST_GRAPH = 213,
  MPI_LOCK_EXCLUSIVE = 301,
  MPI_MODE_NOCHECK = 1024,
  MPI_MAX_ERROR_STRING = 512,
};

#define MPI_IN_PLACE (reinterpret_cast<void*>(1))
inline constexpr MPI_Status* MPI_STATUS_IGNORE = nullptr;
inline constexpr MPI_Status* MPI_STATUSES_IGNORE = nullptr;

// Only their types are used.
int PMPI_Cart_shift(MPI_Comm, int, int, int*, int*);
int PMPI_Cartdim_get(MPI_Comm, int*);
int PMPI_Comm_create_keyval(int (*)(MPI_Comm, int, void*, void*, void*, int*),
                            int (*)(MPI_Comm, int, void*, void*), int*, void*);
int PMPI_Comm_free_keyval(int*);
int PMPI_Comm_group(MPI_Comm, MPI_Group*);
int PMPI_Comm_rank(MPI_Comm, int*);
int PMPI_Comm_remote_group(MPI_Comm, MPI_Group*);
int PMPI_Comm_set_attr(MPI_Comm, int, void*);
int PMPI_Comm_size(MPI_Comm, int*);
int PMPI_Comm_test_inter(MPI_Comm, int*);
int PMPI_Dist_graph_neighbors(MPI_Comm, int, int*, int*, int, int*, int*);
int PMPI_Dist_graph_neighbors_count(MPI_Comm, int*, int*, int*);
int PMPI_Error_class(int, int*);
int PMPI_Error_string(int, char*, int*);
int PMPI_Get_elements_x(const MPI_Status*, MPI_Datatype, MPI_Count*);
int PMPI_Graph_neighbors(MPI_Comm, int, int, int*);
int PMPI_Graph_neighbors_count(MPI_Comm, int, int*);
int PMPI_Group_free(MPI_Group*);
int PMPI_Group_rank(MPI_Group, int*);
int PMPI_Group_size(MPI_Group, int*);
int PMPI_Group_translate_ranks(MPI_Group, int, const int*, MPI_Group, int*);
int PMPI_Query_thread(int*);
int PMPI_Test_cancelled(const MPI_Status*, int*);
int PMPI_Topo_test(MPI_Comm, int*);
int PMPI_Type_size_x(MPI_Datatype, MPI_Count*);
int PMPI_Win_get_group(MPI_Win, MPI_Group*);
// NOLINTEND(readability-identifier-naming)
