// Owning what OpenSSL allocates, and reading its errors, without its headers.
#pragma once

#include <memory>
#include <string>

namespace skidway::security {

template <auto free>
struct Free {
  void operator()(auto* object) const { free(object); }
};
template <class T, auto free>
using Owned = std::unique_ptr<T, Free<free>>;

// The reason of this thread's first error. It forgets them all.
std::string take_openssl_error();

inline const unsigned char* octets(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

// By one of the d2i functions. Null if the bytes are not that.
template <auto decode, auto free>
auto from_der(std::string_view der) {
  const unsigned char* at = octets(der);
  auto* object = decode(nullptr, &at, static_cast<long>(der.size()));
  return Owned<std::remove_pointer_t<decltype(object)>, free>(object);
}

// By one of the i2d functions. Empty for null.
template <auto encode>
std::string to_der(const auto* object) {
  std::string der(object != nullptr ? std::max(encode(object, nullptr), 0) : 0, '\0');
  auto* at = reinterpret_cast<unsigned char*>(der.data());
  if (!der.empty()) encode(object, &at);
  return der;
}

}  // namespace skidway::security
