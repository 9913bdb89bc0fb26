// Our use of CUPTI: from the driver's start until the process exits, or the job wants it.
#pragma once

namespace ringside::cupti {

// Returns once CUPTI has none of our buffers. We never use it again.
void leave_cupti_to_job();

}  // namespace ringside::cupti
