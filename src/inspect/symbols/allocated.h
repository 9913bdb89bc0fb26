#pragma once

#include <cstdlib>
#include <memory>

namespace ringside {

template <class Element>
using Allocated = std::unique_ptr<Element, decltype(&std::free)>;

}  // namespace ringside
