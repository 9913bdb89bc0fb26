// What the jobs of mpi_objects_job.cc and mpi_waiting_jobs.cc share.
#pragma once

#include <mpi.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <map>
#include <string_view>

constexpr int kRanks = 4;
inline int rank = 0;
inline int next = 0;
inline int previous = 0;
inline std::string_view fault;
inline std::array<int, 256> from{};
inline std::array<int, 256> to{};

inline void expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "rank %d: wrong %s\n", rank, what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

inline bool is_planted(std::string_view name, int culprit) {
  return fault == name && rank == culprit;
}

inline void stay_away_if(std::string_view name, int culprit) {
  while (is_planted(name, culprit)) sleep(60);
}

using Jobs = std::map<std::string_view, void (*)()>;
Jobs waiting_jobs();
