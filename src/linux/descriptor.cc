#include "linux/descriptor.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace skidway::linux {
namespace {

Failure kind_of(int code) {
  switch (code) {
    case ENOENT:
      return Failure::not_found;
    case EADDRINUSE:
      return Failure::in_use;
    case ENOSPC:
    case EDQUOT:
      return Failure::no_space;
    case ECONNREFUSED:
      return Failure::refused;
    case ECONNRESET:
    case EPIPE:
      return Failure::closed;
    case ETIMEDOUT:
      return Failure::timed_out;
    default:
      return Failure::other;
  }
}

}  // namespace

Descriptor::~Descriptor() {
  if (valid()) ::close(number_);
}

std::unexpected<Error> system_error(int code, std::string_view action, std::string_view subject) {
  return fail(kind_of(code), "cannot {} {}: {}", action, subject, std::generic_category().message(code));
}

}  // namespace skidway::linux
