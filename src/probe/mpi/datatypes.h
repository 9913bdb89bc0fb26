// The sizes and elements of MPI's datatypes, and the handlers of the calls that derive them.
#pragma once

#include "probe/mpi/library.h"

namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY {

// Asking about a type that the call ignores could raise an error that the job does not have.
inline std::uint64_t bytes_of(MPI_Count count, MPI_Datatype type) {
  MPI_Count size = 0;
  if (count <= 0 || bits_of(type) == 0 || type == MPI_DATATYPE_NULL) return 0;
  RINGSIDE_PMPI(Type_size_x)(type, &size);
  return static_cast<std::uint64_t>(count) *
         static_cast<std::uint64_t>(std::max<MPI_Count>(size, 0));
}

// kBytes unless it is one of C's common numbers.
inline DataType number_of(MPI_Datatype type) {
  if (type == MPI_DOUBLE) return DataType::kFloat64;
  if (type == MPI_FLOAT) return DataType::kFloat32;
  if (type == MPI_INT || type == MPI_INT32_T) return DataType::kInt32;
  if (type == MPI_LONG || type == MPI_LONG_LONG || type == MPI_INT64_T) return DataType::kInt64;
  if (type == MPI_UNSIGNED || type == MPI_UINT32_T) return DataType::kUint32;
  if (type == MPI_UNSIGNED_LONG || type == MPI_UNSIGNED_LONG_LONG || type == MPI_UINT64_T) {
    return DataType::kUint64;
  }
  return DataType::kBytes;
}

// The derived types that have only one kind of number.
inline HandleTable<DataType, 4096> derived_elements;

// What all its data is made of; kBytes if that is mixed or not known. Programs also use MPI_BYTE,
// MPI_CHAR and MPI_PACKED for data of any type.
inline DataType element_of(MPI_Datatype type) {
  if (const DataType number = number_of(type); number != DataType::kBytes) return number;
  if (type == MPI_BYTE) return DataType::kBytes;
  if (const DataType* derived = derived_elements.find(bits_of(type))) return *derived;
  bool is_integer = type == MPI_INTEGER;
  bool is_real = type == MPI_REAL || type == MPI_DOUBLE_PRECISION;
  // An Open MPI that was built without Fortran lacks these names.
#if !defined(OPEN_MPI) || defined(MPI_REAL8)
  is_integer = is_integer || type == MPI_INTEGER4 || type == MPI_INTEGER8;
  is_real = is_real || type == MPI_REAL4 || type == MPI_REAL8;
#endif
  if (!is_integer && !is_real) return DataType::kBytes;
  // Fortran's compiler decides their sizes.
  const std::uint64_t size = bytes_of(1, type);
  if (size == 4) return is_integer ? DataType::kInt32 : DataType::kFloat32;
  if (size == 8) return is_integer ? DataType::kInt64 : DataType::kFloat64;
  return DataType::kBytes;
}

inline void forget_type(MPI_Datatype type) {
  if (const DataType* known = derived_elements.find(bits_of(type))) derived_elements.erase(*known);
}

[[gnu::noinline]] inline void note_derived(MPI_Datatype made, MPI_Datatype old) {
  forget_type(made);
  const DataType element = element_of(old);
  if (element != DataType::kBytes) derived_elements.put(bits_of(made), element);
}

// For a constructor whose last arguments are one old type and the new one.
template <class... Layout>
struct Deriving {
  static int handle(const Hook& hook, Layout... layout, MPI_Datatype old, MPI_Datatype* made) {
    const int result = hook.call(layout..., old, made);
    if (result == MPI_SUCCESS) note_derived(*made, old);
    return result;
  }
};

inline int derive_resized(const Hook& hook, MPI_Datatype old, MPI_Aint start, MPI_Aint extent,
                          MPI_Datatype* made) {
  const int result = hook.call(old, start, extent, made);
  if (result == MPI_SUCCESS) note_derived(*made, old);
  return result;
}

inline int free_type(const Hook& hook, MPI_Datatype* type) {
  if (type != nullptr) forget_type(*type);
  return hook.call(type);
}

}  // namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY
