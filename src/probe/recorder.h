#pragma once

#include "probe/call_recorder.h"
#include "probe/proxy_recorder.h"

namespace ringside::probe {

// Everything that writes to one ring.
struct Recorder {
  Recorder(Ring& ring, RingWriter::Clock clock)
      : writer(ring, clock), calls(writer), proxies(writer) {}
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  RingWriter writer;
  CallRecorder calls;
  ProxyRecorder proxies;
};

}  // namespace ringside::probe
