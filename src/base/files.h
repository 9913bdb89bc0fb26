#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.h"

namespace ringside {

using Path = std::filesystem::path;

[[noreturn]] void throw_errno(const std::string& what);

// The bytes of a regular file of at most 1 GiB. Otherwise nothing, and errno says why.
std::optional<std::string> read_file(const Path& path);
// These two return an empty result on any error.
std::string read_text(const Path& path);
Path read_link(const Path& path);

// Removes a file, or a directory with all in it. Errors are ignored.
void remove_tree(const Path& path);

// False on an error, with errno set.
bool write_all(int descriptor, std::string_view bytes);

// Creates a file for this user alone. Fails, with errno set, if it exists.
Descriptor create_private_file(const Path& path);

// Creates and fills such a file. On failure it returns false, sets errno and leaves no file.
bool write_private_file(const Path& path, std::string_view bytes);

// Creates the directory, for this user alone, and its parents. Throws unless it then exists.
void create_private_directory(const Path& path);

// Whether the path is on FUSE or a sandbox's 9P, which may refuse what POSIX promises.
bool is_served_from_user_space(const Path& path);

// Sorted; empty if the directory cannot be read.
std::vector<std::string> list_directory(const Path& path);

}  // namespace ringside
