#pragma once

#include "probe/api/api_recorder.h"
#include "probe/api/sites.h"
#include "probe/call_recorder.h"
#include "probe/proxy_recorder.h"

namespace ringside::probe {

struct Recorder {
  Recorder(Ring& ring, RingWriter::Clock clock)
      : writer(ring, clock), proxies(writer), api(writer), calls(writer), sites(ring.api) {}
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  // The small ones first, so that a callback touches few pages.
  RingWriter writer;
  ProxyRecorder proxies;
  ApiRecorder api;
  CallRecorder calls;
  Sites sites;
};

}  // namespace ringside::probe
