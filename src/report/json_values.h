// What the JSON of the verdict, the report and the page share.
#pragma once

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "model/job.h"
#include "report/lists.h"

namespace ringside {

using Json = nlohmann::ordered_json;

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

inline Json or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }

inline Json communicator_as_json(const Communicator& communicator) {
  return {{"id", fmt::format("{:#x}", communicator.id)},
          {"name", or_null(communicator.name)},
          {"size", communicator.size}};
}

// Names from the job need not be UTF-8, so invalid bytes are replaced.
inline std::string json_text(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace);
}

}  // namespace ringside
