// What commands print: results on standard output, as text or JSON, and everything else on standard error.
#pragma once

#include <fmt/format.h>
#include <nlohmann/json_fwd.hpp>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "base/result.h"

namespace skidway::cli {

// A JSON value. It keeps nlohmann-json, which is slow to compile, in one file. Copies share their contents.
class Json {
 public:
  // Null.
  Json();
  // Bytes that are not UTF-8 are printed as U+FFFD.
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  template <std::integral Number>
  Json(Number number) : Json() {
    if constexpr (std::same_as<Number, bool>) {
      assign_truth(number);
    } else {
      assign_number(number);
    }
  }
  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});
  static Json array();

  void set(std::string_view key, const Json& value);
  void push_back(const Json& value);
  // With the line's end.
  std::string line() const;
  // On many lines, for a file that people read.
  std::string indented() const;
  // An object for people to read: `key=value key=value`, with JSON's values.
  std::string as_pairs() const;

 private:
  void assign_truth(bool truth);
  void assign_number(int64_t number);

  std::shared_ptr<nlohmann::ordered_json> value_;
};

// Rows under headings: aligned for people, or as an array of objects.
class Table {
 public:
  // Nothing shows as "-", or as null.
  struct Cell {
    template <class Value>
    Cell(const Value& value) : text(fmt::to_string(value)), json(value) {}
    template <class Value>
    Cell(const std::optional<Value>& value)
        : text(value ? fmt::to_string(*value) : "-"), json(value ? Json(*value) : Json()) {}

    std::string text;
    Json json;
  };

  explicit Table(std::vector<std::string_view> columns) : columns_(std::move(columns)) {}
  void add(std::vector<Cell> row) { rows_.push_back(std::move(row)); }
  std::string as_text() const;
  Json as_json() const;

 private:
  std::vector<std::string_view> columns_;
  std::vector<std::vector<Cell>> rows_;
};

// "1 file", "2 files".
std::string counted(int64_t count, std::string_view one, std::string_view several);
// "1.5 GiB"
std::string readable_size(int64_t bytes);
// "1,2,3", or "none"
std::string ids_as_text(const std::vector<NodeId>& ids);
Json ids_as_json(const std::vector<NodeId>& ids);

// At once, also into a pipe. `Failure::closed` means that its reader has gone.
Result<> print(std::string_view text);
void print_error(std::string_view message, bool as_json = false);

}  // namespace skidway::cli
