// CUPTI serves one client, and cannot say that a second has come: it would hand our buffers to the
// job's callbacks. So the functions with which a client begins are wrapped, and we leave first.
// Preloading puts the wrappers before a job that is linked to CUPTI.
#pragma once

namespace ringside::cupti {

// Makes dlsym give the wrappers too, to a job that loads CUPTI by hand. Returns whether it could.
bool watch_lookups(void* library);

}  // namespace ringside::cupti
