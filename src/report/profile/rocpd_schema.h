// AMD's rocpd schema, version 3.0. Its names and the order of its columns are rocprofiler-sdk's.
#pragma once

#include "report/profile/database.h"

namespace ringside {

// Each table's name ends in an id of the file, so that files can be merged, and a view has the
// plain name. While the file is being written, the tables have the plain names.
class RocpdSchema {
 public:
  explicit RocpdSchema(Database& database);

  // Renames the tables, and adds the views.
  void finish();

 private:
  Database& database_;
  std::string suffix_;
};

}  // namespace ringside
