// The verdict on a job that Ringside did not record.
#pragma once

#include "analysis/verdict.h"
#include "import/import.h"

namespace ringside {

Verdict make_imported_verdict(const importer::Imported& imported);

}  // namespace ringside
