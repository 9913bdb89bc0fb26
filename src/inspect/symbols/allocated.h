#pragma once

#include <cstdlib>
#include <memory>

namespace ringside {

// What a C library has allocated for us.
template <class Element>
using Allocated = std::unique_ptr<Element, decltype(&std::free)>;

}  // namespace ringside
