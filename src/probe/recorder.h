#pragma once

#include "probe/api/api_recorder.h"
#include "probe/api/sites.h"
#include "probe/call_recorder.h"
#include "probe/proxy_recorder.h"

namespace ringside::probe {

// Everything that writes to one ring.
struct Recorder {
  Recorder(Ring& ring, RingWriter::Clock clock)
      : writer(ring, clock), calls(writer), proxies(writer), api(writer), sites(ring.api) {}
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  RingWriter writer;
  CallRecorder calls;
  ProxyRecorder proxies;
  ApiRecorder api;
  Sites sites;
};

}  // namespace ringside::probe
