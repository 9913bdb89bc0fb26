// The files in page/, which cmake/Page.cmake embeds.
#pragma once

namespace ringside {

// A format string with the fields {style}, {script}, {data} and {verdict}.
const char* page_frame();
const char* page_style();
const char* page_script();

}  // namespace ringside
