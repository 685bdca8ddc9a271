// Numbers in the cells of a table.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <string_view>

namespace pgl {

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Reads a number that float32 holds from the front of `text`. strtod would follow the locale.
inline bool take_number(std::string_view& text, char decimal, float& number) {
  const char *at = text.data(), *end = at + text.size();
  const bool negative = at < end && *at == '-';
  if (at < end && (*at == '-' || *at == '+')) ++at;
  uint64_t digits = 0;
  int64_t exponent = 0;
  bool any = false, fraction = false;
  for (; at < end; ++at) {
    if (is_digit(*at)) {
      any = true;
      const bool room = digits < UINT64_MAX / 10 - 1;
      if (room) digits = digits * 10 + (*at - '0');
      exponent += !room - fraction;
    } else if (*at == decimal && !fraction) {
      fraction = true;
    } else {
      break;
    }
  }
  if (!any) return false;
  if (at < end && (*at == 'e' || *at == 'E')) {
    const bool down = ++at < end && *at == '-';
    if (at < end && (*at == '-' || *at == '+')) ++at;
    if (at == end || !is_digit(*at)) return false;
    int64_t power = 0;
    for (; at < end && is_digit(*at); ++at)
      power = std::min<int64_t>(power * 10 + (*at - '0'), 1 << 30);
    exponent += down ? -power : power;
  }
  double value = static_cast<double>(digits);
  if (digits && exponent) {
    const double scale = std::pow(10.0, static_cast<double>(std::abs(exponent)));
    value = exponent < 0 ? value / scale : value * scale;
  }
  if (value > FLT_MAX) return false;
  number = static_cast<float>(negative ? -value : value);
  text.remove_prefix(at - text.data());
  return true;
}

}  // namespace pgl
