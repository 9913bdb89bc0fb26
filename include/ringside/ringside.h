/* Marks what a program is doing, for `ringside run` to record. Link with -lringside.
 *
 * Outside `ringside run` every function returns at once. Any thread may call them, but not a signal
 * handler. Text is copied, up to 1,000 bytes; it should be UTF-8. */
#ifndef RINGSIDE_RINGSIDE_H
#define RINGSIDE_RINGSIDE_H

#include <stdint.h>

/* Going around the procedure linkage table saves a jump per call. */
#if defined(__GNUC__) && !defined(__clang__) && defined(__x86_64__)
#define RINGSIDE_DIRECT_CALL __attribute__((noplt))
#else
#define RINGSIDE_DIRECT_CALL
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* 1 under `ringside run`, else 0. A pause does not change it. */
int ringside_is_recording(void);

/* A region belongs to its thread. Regions nest, and an end closes the innermost. */
RINGSIDE_DIRECT_CALL void ringside_region_begin(const char* name);
RINGSIDE_DIRECT_CALL void ringside_region_end(void);

/* These add a value to the thread's innermost open region. */
void ringside_annotate_text(const char* key, const char* value);
void ringside_annotate_int(const char* key, int64_t value);
void ringside_annotate_double(const char* key, double value);

/* An instant on the thread's track. Under `ringside run --causal` it is a progress point instead.
 */
void ringside_mark(const char* name);

/* The value, from now on, of one of the process's counters. */
void ringside_counter(const char* name, double value);

/* While a process or thread is paused, its regions, marks, counters and samples are not recorded.
 * A region that began before the pause is kept whole. Pauses do not nest. */
void ringside_pause(void);
void ringside_resume(void);
void ringside_pause_thread(void);
void ringside_resume_thread(void);

#ifdef __cplusplus
}

namespace ringside {

/* A region that lasts until the end of the scope. */
class Region {
 public:
  explicit Region(const char* name) { ringside_region_begin(name); }
  ~Region() { ringside_region_end(); }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
};

}  // namespace ringside
#endif

#endif
