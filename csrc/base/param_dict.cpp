#include "base/param_dict.h"

namespace greenseg {
namespace {

// These limits bound the heap and stack memory that parsing a corrupt file can use.
constexpr int kMaxEntryCount = 1 << 20;
constexpr int kMaxNestingDepth = 8;

std::string_view view_as_bytes(const int32_t* values, size_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof *values};
}

// Returns text from a file in a form that is safe in a message: truncated, and printable ASCII.
std::string sanitize_text(const std::string& text) {
  std::string printable = text.substr(0, 40);
  std::replace_if(
      printable.begin(), printable.end(), [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return printable;
}

}  // namespace

void throw_unknown_name(const char* category, const std::string& name) {
  throw ModelError("the model has the " + std::string(category) + " '" + sanitize_text(name) +
                   "', which this release does not support; upgrade greenseg");
}

ParamDict ParamDict::parse(std::string_view bytes) {
  int entry_count = 0;
  return parse_section(bytes, 0, entry_count);
}

ParamDict ParamDict::parse_section(std::string_view bytes, int depth, int& entry_count) {
  const auto count_entry = [&] {
    check_range(++entry_count, 0, kMaxEntryCount, "the number of sections and fields");
  };
  check_range(depth, 0, kMaxNestingDepth, "the nesting depth of sections");
  count_entry();
  ParamDict params;
  for (ByteReader reader(bytes); !reader.is_at_end();) {
    count_entry();
    Entry& entry = params.entries_.emplace_back();
    entry.key = reader.read_bytes(static_cast<uint8_t>(reader.read_bytes(1, "a key")[0]), "a key");
    entry.type = static_cast<Type>(reader.read_bytes(1, "a field's type")[0]);
    const std::string_view value = reader.read_length_prefixed_bytes("a field");
    if (entry.type == kSection) {
      entry.sections.push_back(parse_section(value, depth + 1, entry_count));
    } else if (entry.type == kSections) {
      for (ByteReader list_reader(value); !list_reader.is_at_end();) {
        entry.sections.push_back(parse_section(list_reader.read_length_prefixed_bytes("a section"),
                                               depth + 1, entry_count));
      }
    } else {
      if ((entry.type == kInteger && value.size() != 4) ||
          (entry.type == kIntegers && value.size() % 4 != 0)) {
        throw_corrupt_model(sanitize_text(entry.key) + " has " + std::to_string(value.size()) +
                            " bytes, expected " +
                            (entry.type == kInteger ? "4" : "a multiple of 4"));
      }
      entry.bytes = value;
    }
  }
  return params;
}

bool ParamDict::has_key(const char* key) const {
  return std::any_of(entries_.begin(), entries_.end(),
                     [&](const Entry& entry) { return entry.key == key; });
}

void ParamDict::check_length(const char* key, size_t length, size_t expected_length,
                             const char* unit) {
  if (length == expected_length) return;
  throw_corrupt_model(std::string(key) + " has the wrong length: " + std::to_string(length) + " " +
                      unit + ", expected " + std::to_string(expected_length));
}

ParamDict::Entry& ParamDict::find_entry(const char* key, Type type) {
  for (Entry& entry : entries_) {
    if (entry.key != key) continue;
    if (entry.type != type) {
      throw_corrupt_model(std::string(key) + " has the wrong type '" +
                          sanitize_text(std::string(1, entry.type)) + "', expected '" +
                          static_cast<char>(type) + "'");
    }
    entry.was_read = true;
    return entry;
  }
  throw_corrupt_model(std::string(key) + " is missing, expected a field of type '" +
                      static_cast<char>(type) + "'");
}

int32_t ParamDict::read_integer(const char* key, int32_t min_value, int32_t max_value,
                                std::optional<int32_t> default_value) {
  if (default_value && !has_key(key)) add_entry(key, *default_value);
  return ByteReader(find_entry(key, kInteger).bytes).read_int32(key, min_value, max_value);
}

std::vector<int32_t> ParamDict::read_integers(const char* key, int32_t min_value, int32_t max_value,
                                              const std::vector<int32_t>& default_values) {
  if (!default_values.empty() && !has_key(key))
    add_entry(key, kIntegers, view_as_bytes(default_values.data(), default_values.size()));
  const auto values = decode_array<int32_t>(find_entry(key, kIntegers).bytes);
  if (!default_values.empty()) check_length(key, values.size(), default_values.size(), "values");
  for (const int32_t value : values) check_range(value, min_value, max_value, key);
  return values;
}

std::vector<ParamDict>& ParamDict::get_sections(const char* key, int min_count, int max_count) {
  std::vector<ParamDict>& subsections = find_entry(key, kSections).sections;
  check_range(static_cast<int32_t>(subsections.size()), min_count, max_count,
              (std::string("the number of ") + key).c_str());
  return subsections;
}

void ParamDict::expect_all_read() const {
  for (const Entry& entry : entries_) {
    if (!entry.was_read) throw_unknown_name("field", entry.key);
    for (const ParamDict& subsection : entry.sections) subsection.expect_all_read();
  }
}

void ParamDict::add_entry(const char* key, Type type, std::string_view bytes) {
  entries_.push_back({key, type, std::string(bytes), {}});
}

void ParamDict::add_entry(const char* key, int32_t value) {
  add_entry(key, kInteger, view_as_bytes(&value, 1));
}

void ParamDict::add_entry(const char* key, ParamDict subsection) {
  add_entry(key, kSection, {});
  entries_.back().sections.push_back(std::move(subsection));
}

void ParamDict::add_entry(const char* key, std::vector<ParamDict> subsections) {
  entries_.push_back({key, kSections, {}, std::move(subsections)});
}

}  // namespace greenseg
