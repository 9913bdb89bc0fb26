// A new SQLite file, written in one transaction. Its functions throw std::runtime_error.
#pragma once

#include <fmt/format.h>
#include <sqlite3.h>

#include <map>
#include <memory>

#include "base/files.h"

namespace ringside {

class Database {
 public:
  explicit Database(const Path& path) {
    sqlite3* opened = nullptr;
    const int result = sqlite3_open(path.c_str(), &opened);
    database_.reset(opened);
    check(result);
    // A file that is not finished is thrown away, so it needs no journal.
    execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
  }

  void commit() { execute("COMMIT"); }

  void execute(const char* statements) {
    check(sqlite3_exec(database_.get(), statements, nullptr, nullptr, nullptr));
  }

  // `table` is a literal, and may list columns: "frames (id, label)".
  template <class... Values>
  void insert(std::string_view table, const Values&... values) {
    Statement& statement = insertions_[table];
    if (statement == nullptr) {
      std::string marks = "?";
      for (std::size_t count = 1; count < sizeof...(values); ++count) marks += ",?";
      sqlite3_stmt* prepared = nullptr;
      check(sqlite3_prepare_v2(database_.get(),
                               fmt::format("INSERT INTO {} VALUES ({})", table, marks).c_str(), -1,
                               &prepared, nullptr));
      statement.reset(prepared);
    }
    int column = 0;
    (bind(statement.get(), ++column, values), ...);
    sqlite3_step(statement.get());
    check(sqlite3_reset(statement.get()));
  }

 private:
  template <auto Release>
  struct Releaser {
    void operator()(auto* resource) const { Release(resource); }
  };
  using Statement = std::unique_ptr<sqlite3_stmt, Releaser<sqlite3_finalize>>;

  void check(int result) const {
    if (result != SQLITE_OK) {
      throw std::runtime_error(
          fmt::format("cannot write the database: {}", sqlite3_errmsg(database_.get())));
    }
  }

  static void bind(sqlite3_stmt* statement, int column, std::integral auto value) {
    sqlite3_bind_int64(statement, column, static_cast<sqlite3_int64>(value));
  }
  static void bind(sqlite3_stmt* statement, int column, double value) {
    sqlite3_bind_double(statement, column, value);
  }
  static void bind(sqlite3_stmt* statement, int column, std::string_view text) {
    sqlite3_bind_text(statement, column, text.data(), static_cast<int>(text.size()), SQLITE_STATIC);
  }
  template <class Value>
  static void bind(sqlite3_stmt* statement, int column, const std::optional<Value>& value) {
    if (value) return bind(statement, column, *value);
    sqlite3_bind_null(statement, column);
  }

  std::unique_ptr<sqlite3, Releaser<sqlite3_close>> database_;
  std::map<std::string_view, Statement> insertions_;
};

inline constexpr std::optional<std::int64_t> kNull;

}  // namespace ringside
