#include "format/structure_text.hpp"

#include "base/limits.hpp"

namespace cudaipc {
namespace {

constexpr std::string_view kOpeners = "([{<";
constexpr std::string_view kClosers = ")]}>";

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\n") - first + 1);
}

// Where the comma or semicolon that ends the first item of `text` stands.
size_t item_end(std::string_view text) {
  unsigned depth = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\\') {
      ++at;
    } else if (letter == '"') {
      quoted = !quoted;
    } else if (quoted) {
      continue;
    } else if (kOpeners.find(letter) != std::string_view::npos) {
      ++depth;
    } else if (kClosers.find(letter) != std::string_view::npos && depth > 0) {
      --depth;
    } else if (depth == 0 && (letter == ',' || letter == ';')) {
      return at;
    }
  }
  return text.size();
}

std::string plain_value(std::string_view value) {
  const size_t type_end = value.find(')');
  if (value.starts_with('(') && type_end != std::string_view::npos) {
    value = trimmed(value.substr(type_end + 1));
  }
  if (value.size() < 2 || value.front() != '"' || value.back() != '"') return std::string(value);
  std::string plain;
  for (size_t at = 1; at + 1 < value.size(); ++at) {
    if (value[at] == '\\') ++at;
    plain += value[at];
  }
  return plain;
}

}  // namespace

std::optional<std::string> structure_field(std::string_view text, std::string_view key) {
  std::optional<std::string> value;
  for (size_t end = item_end(text); end < text.size() && text[end] == ',';) {
    text.remove_prefix(end + 1);
    end = item_end(text);
    const std::string_view item = text.substr(0, end);
    const size_t equals = item.find('=');
    if (equals != std::string_view::npos && trimmed(item.substr(0, equals)) == key) {
      value = plain_value(trimmed(item.substr(equals + 1)));
    }
  }
  return value;
}

bool is_safe_to_parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return false;
  // Quoted text may hold a whole structure that is parsed in its turn. So an opening bracket
  // counts wherever it stands, while a quoted closing one cancels only those of its own string.
  unsigned depth = 0;
  unsigned quoted_depth = 0;
  bool quoted = false;
  bool escaped = false;
  for (const char letter : text) {
    unsigned& level = quoted ? quoted_depth : depth;
    if (letter == '"' && !escaped) {
      quoted = !quoted;
      quoted_depth = 0;
    } else if (kOpeners.find(letter) != std::string_view::npos) {
      if (++level > limits::kTextNesting) return false;
    } else if (kClosers.find(letter) != std::string_view::npos && level > 0) {
      --level;
    }
    escaped = letter == '\\' && !escaped;
  }
  return true;
}

}  // namespace cudaipc
