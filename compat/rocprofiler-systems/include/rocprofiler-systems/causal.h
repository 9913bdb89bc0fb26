/* The progress points of rocprofiler-systems. They are Ringside's marks, which causal
 * experiments count, and regions. Each macro is a whole statement, and a program may define its
 * own first. */
#ifndef ROCPROFSYS_CAUSAL_H_
#define ROCPROFSYS_CAUSAL_H_

#ifndef ROCPROFSYS_CAUSAL_ENABLED
#define ROCPROFSYS_CAUSAL_ENABLED 1
#endif

#if ROCPROFSYS_CAUSAL_ENABLED > 0
#include "user.h"
#define RINGSIDE_CAUSAL_CALL(function, label) rocprofsys_user_##function(label);
#else
#define RINGSIDE_CAUSAL_CALL(function, label)
#endif

#ifndef ROCPROFSYS_CAUSAL_LABEL
#define ROCPROFSYS_CAUSAL_STR2(text) #text
#define ROCPROFSYS_CAUSAL_STR(text) ROCPROFSYS_CAUSAL_STR2(text)
#define ROCPROFSYS_CAUSAL_LABEL __FILE__ ":" ROCPROFSYS_CAUSAL_STR(__LINE__)
#endif

#ifndef ROCPROFSYS_CAUSAL_PROGRESS
#define ROCPROFSYS_CAUSAL_PROGRESS RINGSIDE_CAUSAL_CALL(progress, ROCPROFSYS_CAUSAL_LABEL)
#endif
#ifndef ROCPROFSYS_CAUSAL_PROGRESS_NAMED
#define ROCPROFSYS_CAUSAL_PROGRESS_NAMED(label) RINGSIDE_CAUSAL_CALL(progress, label)
#endif
#ifndef ROCPROFSYS_CAUSAL_BEGIN
#define ROCPROFSYS_CAUSAL_BEGIN(label) RINGSIDE_CAUSAL_CALL(push_region, label)
#endif
#ifndef ROCPROFSYS_CAUSAL_END
#define ROCPROFSYS_CAUSAL_END(label) RINGSIDE_CAUSAL_CALL(pop_region, label)
#endif

#endif
