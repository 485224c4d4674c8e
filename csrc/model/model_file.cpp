#include "model/model_file.h"

#include "model/format_1.h"

namespace greenseg {
namespace {

uint32_t compute_crc32(std::string_view bytes) {
  uint32_t table[256];
  for (uint32_t byte = 0; byte < 256; ++byte) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit)
      table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xedb88320 : 0);
  }
  uint32_t crc = ~0u;
  for (const uint8_t byte : bytes) crc = table[(crc ^ byte) & 0xff] ^ crc >> 8;
  return ~crc;
}

}  // namespace

ParamDict parse_model_file(std::string_view file_content) {
  const std::string_view magic = kMagic;
  if (file_content.substr(0, magic.size()) != magic)
    throw ModelError(std::string("not a greenseg model file: expected it to start with '") +
                     kMagic + "'");
  ByteReader reader(file_content.substr(magic.size()));
  const int version = reader.read_int32("the format version", 1);
  if (version > kFormatVersion) {
    throw ModelError("the model has format version " + std::to_string(version) +
                     ", expected at most " + std::to_string(kFormatVersion) + "; upgrade greenseg");
  }
  const int payload_bytes = reader.read_int32("the payload's length", 0);
  const uint32_t expected_checksum = reader.read_int32("the checksum");
  const std::string_view payload = reader.read_bytes(payload_bytes, "the payload");
  reader.expect_end();
  const uint32_t payload_checksum = compute_crc32(payload);
  if (payload_checksum != expected_checksum) {
    throw_corrupt_model("the payload's checksum is " + std::to_string(payload_checksum) +
                        ", expected " + std::to_string(expected_checksum));
  }
  return version == 1 ? upgrade_format_1(payload) : ParamDict::parse(payload);
}

}  // namespace greenseg
