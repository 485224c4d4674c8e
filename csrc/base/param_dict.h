// One section of a model file, as typed values by key. The component that owns a section reads it,
// and so defines its limits and defaults. docs/model-format.md specifies the encoding.
#pragma once

#include <optional>

#include "base/byte_reader.h"

namespace greenseg {

class ParamDict {
 public:
  enum Type : char {
    kInteger = 'i',
    kIntegers = 'I',
    kBytes = 'b',
    kText = 't',
    kSection = 's',
    kSections = 'S'
  };
  struct Entry {
    std::string key;
    Type type;
    std::string bytes;
    std::vector<ParamDict> sections;
    bool was_read = false;
  };

  static ParamDict parse(std::string_view bytes);

  // Each accessor throws ModelError if the value has another type or is out of range. A missing key
  // is also an error, unless a default is given, which is then added to the section. A list must
  // have the length of its default. Adding a default invalidates references to sections.
  int32_t read_integer(const char* key, int32_t min_value, int32_t max_value,
                       std::optional<int32_t> default_value = {});
  bool read_flag(const char* key, bool default_value) {
    return read_integer(key, 0, 1, default_value) == 1;
  }
  std::vector<int32_t> read_integers(const char* key, int32_t min_value, int32_t max_value,
                                     const std::vector<int32_t>& default_values = {});
  std::string read_text(const char* key) { return find_entry(key, kText).bytes; }
  ParamDict& get_section(const char* key) { return find_entry(key, kSection).sections[0]; }
  std::vector<ParamDict>& get_sections(const char* key, int min_count, int max_count);
  template <class T>
  std::vector<T> read_array(const char* key, size_t count) {
    const std::string& bytes = find_entry(key, kBytes).bytes;
    check_length(key, bytes.size(), count * sizeof(T), "bytes");
    return decode_array<T>(bytes);
  }

  bool has_key(const char* key) const;

  // Throws ModelError for an entry that no accessor has read. Such an entry comes from a later
  // release, and may change the model's meaning.
  void expect_all_read() const;

  void add_entry(const char* key, Type type, std::string_view bytes);
  void add_entry(const char* key, int32_t value);
  void add_entry(const char* key, ParamDict subsection);
  void add_entry(const char* key, std::vector<ParamDict> subsections);

  const std::vector<Entry>& entries() const { return entries_; }

  template <class T>
  static std::vector<T> decode_array(std::string_view bytes) {
    std::vector<T> values(bytes.size() / sizeof(T));
    if (!values.empty()) std::memcpy(values.data(), bytes.data(), values.size() * sizeof(T));
    return values;
  }

 private:
  static ParamDict parse_section(std::string_view bytes, int depth, int& entry_count);
  static void check_length(const char* key, size_t length, size_t expected_length,
                           const char* unit);
  Entry& find_entry(const char* key, Type type);

  std::vector<Entry> entries_;
};

// Throws ModelError for a name that this release does not support. `category` is, for example,
// "field" or "operation".
[[noreturn]] void throw_unknown_name(const char* category, const std::string& name);

}  // namespace greenseg
