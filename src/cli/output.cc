#include "cli/output.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/logger.h"

namespace skidway::cli {
namespace {

using Value = nlohmann::ordered_json;

std::string text_of(const Value& value, int indent = -1) {
  return value.dump(indent, ' ', false, Value::error_handler_t::replace);
}

}  // namespace

Json::Json() : value_(std::make_shared<Value>()) {}

Json::Json(std::string_view text) : value_(std::make_shared<Value>(text)) {}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json json;
  *json.value_ = Value::object();
  for (const auto& [key, value] : members) json.set(key, value);
  return json;
}

Json Json::array() {
  Json json;
  *json.value_ = Value::array();
  return json;
}

void Json::set(std::string_view key, const Json& value) { (*value_)[std::string(key)] = *value.value_; }

void Json::push_back(const Json& value) { value_->push_back(*value.value_); }

std::string Json::line() const { return text_of(*value_) + '\n'; }

std::string Json::indented() const { return text_of(*value_, 2) + '\n'; }

std::string Json::as_pairs() const {
  std::string text;
  for (const auto& [key, value] : value_->items()) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", key, text_of(value));
  }
  return text;
}

void Json::assign_truth(bool truth) { *value_ = truth; }

void Json::assign_number(int64_t number) { *value_ = number; }

std::string Table::as_text() const {
  std::vector<std::vector<std::string>> lines(1);
  for (const std::string_view column : columns_)
    lines[0].push_back(absl::AsciiStrToUpper(std::string(column)));
  for (const std::vector<Cell>& row : rows_) {
    lines.emplace_back();
    for (const Cell& cell : row) lines.back().push_back(escape_control_characters(cell.text));
  }
  std::vector<size_t> widths(columns_.size());
  for (const auto& line : lines) {
    for (size_t i = 0; i + 1 < line.size(); ++i) widths[i] = std::max(widths[i], line[i].size() + 2);
  }
  std::string text;
  for (const auto& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) text += fmt::format("{:{}}", line[i], widths[i]);
    text += '\n';
  }
  return text;
}

Json Table::as_json() const {
  Json rows = Json::array();
  for (const std::vector<Cell>& row : rows_) {
    Json object = Json::object();
    for (size_t i = 0; i < row.size(); ++i) object.set(columns_[i], row[i].json);
    rows.push_back(object);
  }
  return rows;
}

std::string counted(int64_t count, std::string_view one, std::string_view several) {
  return fmt::format("{} {}", count, count == 1 ? one : several);
}

std::string readable_size(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double amount = static_cast<double>(bytes) / 1024;
  std::string_view prefixes = "KMGTPE";
  for (; amount >= 1024; amount /= 1024) prefixes.remove_prefix(1);
  return fmt::format("{:.1f} {}iB", amount, prefixes.front());
}

Json ids_as_json(const std::vector<NodeId>& ids) {
  Json json = Json::array();
  for (const NodeId id : ids) json.push_back(id.value);
  return json;
}

std::string ids_as_text(const std::vector<NodeId>& ids) {
  if (ids.empty()) return "none";
  return absl::StrJoin(ids, ",", [](std::string* out, NodeId id) { *out += id.to_string(); });
}

Result<> print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return {};
  const int code = errno;
  return fail(code == EPIPE ? Failure::closed : Failure::other, "cannot write to standard output: {}",
              std::strerror(code));
}

void print_error(std::string_view message, bool as_json) {
  const std::string line = as_json ? Json::object({{"error", message}}).line()
                                   : fmt::format("skidway: {}\n", escape_control_characters(message));
  std::fputs(line.c_str(), stderr);
}

}  // namespace skidway::cli
