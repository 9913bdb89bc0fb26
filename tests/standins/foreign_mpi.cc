// An MPI that looks like one of the two families, and has another binary interface: a draft of
// MPI 5's over Open MPI's insides, or else MPItrampoline's in front of MPICH.

// NOLINTBEGIN(readability-identifier-naming): MPI's names.
extern "C" {

int PMPI_Init(int* /*count*/, char*** /*arguments*/) { return 0; }
int MPI_Init(int* /*count*/, char*** /*arguments*/) { return 0; }

#if IS_STANDARD
int ompi_mpi_comm_world = 0;
#endif
}
// NOLINTEND(readability-identifier-naming)
