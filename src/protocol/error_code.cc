#include "protocol/error_code.h"

#include <array>

namespace skidway::protocol {
namespace {

template <size_t size>
constexpr std::array<char, size> upper_case(const char (&text)[size]) {
  std::array<char, size> upper{};
  for (size_t i = 0; i < size; ++i) {
    upper[i] = text[i] >= 'a' && text[i] <= 'z' ? static_cast<char>(text[i] - 'a' + 'A') : text[i];
  }
  return upper;
}

}  // namespace

std::string_view error_name(ErrorCode code) {
  switch (code) {
#define SKIDWAY_CASE(name, number)                  \
  case ErrorCode::name: {                           \
    static constexpr auto text = upper_case(#name); \
    return text.data();                             \
  }
    SKIDWAY_ERROR_CODES(SKIDWAY_CASE)
#undef SKIDWAY_CASE
  }
  return "UNKNOWN_ERROR_CODE";
}

}  // namespace skidway::protocol
