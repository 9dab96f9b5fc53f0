#pragma once

#include <array>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/bytes.hpp"
#include "base/error.hpp"

// Values to and from bytes: native byte order, no padding. A string or vector is a u32 count and
// its items. A struct is the values that its `fields` overload lists.
namespace cudaipc {

template <typename T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <typename T>
concept Fixed = Scalar<T> || (Scalar<typename T::value_type> && std::tuple_size<T>::value > 0);

// Lets one `fields` overload serve a ByteWriter's const value and a ByteReader's mutable one.
template <typename T, typename Plain>
concept Is = std::is_same_v<std::remove_const_t<T>, Plain>;

// Appends values to bytes that its caller owns. It lives within one call.
class ByteWriter {
 public:
  explicit ByteWriter(Bytes& out) : out_(out) {}

  template <typename... Values>
  void operator()(const Values&... values) {
    if constexpr ((Fixed<Values> && ...)) {
      // In one go, because a frame's record is written this way.
      std::array<std::byte, (sizeof values + ...)> bytes;
      std::byte* next = bytes.data();
      ((std::memcpy(next, &values, sizeof values), next += sizeof values), ...);
      raw(bytes.data(), bytes.size());
    } else {
      (put(values), ...);
    }
  }

  void raw(const void* data, size_t size) {
    if (size == 0) return;
    const size_t end = out_.size();
    out_.resize(end + size);
    std::memcpy(&out_[end], data, size);
  }

 private:
  template <Fixed T>
  void put(const T& value) {
    raw(&value, sizeof value);
  }
  void put(const std::string& text) { counted(text.data(), text.size()); }
  void put(const Bytes& bytes) { counted(bytes.data(), bytes.size()); }
  template <typename T>
  void put(const std::vector<T>& items) {
    put(static_cast<uint32_t>(items.size()));
    for (const T& item : items) put(item);
  }
  template <typename T>
  void put(const T& value) {
    fields(*this, value);
  }
  void counted(const void* data, size_t size) {
    put(static_cast<uint32_t>(size));
    raw(data, size);
  }

  Bytes& out_;
};

// Reads values from bytes that its caller owns, and throws Errc::Protocol rather than read past
// their end. It lives within one call.
class ByteReader {
 public:
  explicit ByteReader(std::span<const std::byte> in) : rest_(in) {}

  template <typename... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }

  std::span<const std::byte> raw(size_t size) {
    if (size > rest_.size()) throw_malformed("a message ends before its last field");
    const auto taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  std::span<const std::byte> counted() {
    uint32_t size = 0;
    get(size);
    return raw(size);
  }

  [[nodiscard]] std::span<const std::byte> rest() const { return rest_; }

 private:
  template <Scalar T>
  void get(T& value) {
    std::memcpy(&value, raw(sizeof value).data(), sizeof value);
  }
  void get(bool& value) { value = raw(1)[0] != std::byte{0}; }
  template <Scalar T, size_t N>
  void get(std::array<T, N>& values) {
    std::memcpy(values.data(), raw(sizeof values).data(), sizeof values);
  }
  void get(std::string& text) {
    const auto bytes = counted();
    text.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  void get(Bytes& out) {
    const auto bytes = counted();
    out.assign(bytes.begin(), bytes.end());
  }
  template <typename T>
  void get(std::vector<T>& items) {
    uint32_t count = 0;
    get(count);
    // One at a time, so that a false count runs out of bytes before it runs out of memory.
    for (; count > 0; --count) get(items.emplace_back());
  }
  template <typename T>
  void get(T& value) {
    fields(*this, value);
  }

  std::span<const std::byte> rest_;
};

}  // namespace cudaipc
