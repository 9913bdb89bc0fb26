#pragma once

#include <pthread.h>

#include <csignal>

namespace ringside::probe {

// Starts a thread to which none of the job's signals can ever be delivered.
inline bool start_quiet_thread(pthread_t& thread, void* (*run)(void*), void* argument) {
  // The thread inherits the mask.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const int error = pthread_create(&thread, nullptr, run, argument);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return error == 0;
}

}  // namespace ringside::probe
