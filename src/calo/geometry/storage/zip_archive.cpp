// Field offsets and signatures follow PKWARE's APPNOTE.TXT. All integers are little-endian.

#include "calo/geometry/storage/zip_archive.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <istream>
#include <new>
#include <ostream>

#include "calo/geometry/storage/text.hpp"
#include "core/error_message.hpp"
#include "femtobarn/core/interrupt.hpp"

namespace femtobarn::calo {
namespace {

constexpr std::string_view local_header_signature = "PK\3\4";
constexpr std::string_view directory_entry_signature = "PK\1\2";
constexpr std::string_view end_record_signature = "PK\5\6";
constexpr std::string_view zip64_end_record_signature = "PK\6\6";
constexpr std::string_view zip64_locator_signature = "PK\6\7";

constexpr std::size_t local_header_size = 30, directory_entry_size = 46, end_record_size = 22;
constexpr std::size_t zip64_end_record_size = 56, zip64_locator_size = 20;

constexpr std::uint16_t stored_method = 0, deflated_method = 8;
constexpr std::uint16_t encrypted_flag = 1;
constexpr std::uint16_t zip64_field_id = 1, zip64_version = 45;
constexpr std::uint32_t zip64_placeholder = 0xFFFFFFFF;  ///< the value is in the ZIP64 field

/// The number of bytes between two polls for an interrupt, which also fits zlib's 32-bit sizes.
constexpr std::size_t zip_block_size = 1 << 20;

[[noreturn]] void throw_invalid_archive() {
  throw_error("the file is not an npz archive, or is truncated");
}

/// Returns the unsigned integer of `size` bytes at `offset` in `record`.
std::uint64_t decode_integer(std::string_view record, std::size_t offset, std::size_t size) {
  if (offset + size > record.size()) throw_invalid_archive();
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < size; ++i) {
    value |= std::uint64_t{static_cast<unsigned char>(record[offset + i])} << (8 * i);
  }
  return value;
}

void append_integer(std::string& record, std::uint64_t value, std::size_t size) {
  for (std::size_t i = 0; i < size; ++i) record += static_cast<char>(value >> (8 * i));
}

void read_at(std::istream& input, std::uint64_t offset, void* target, std::size_t size) {
  if (offset > INT64_MAX || !input.seekg(static_cast<std::streamoff>(offset)) ||
      !input.read(static_cast<char*>(target), static_cast<std::streamsize>(size))) {
    throw_invalid_archive();
  }
}

std::string read_record(std::istream& input, std::uint64_t offset, std::size_t size,
                        std::string_view signature = {}) {
  std::string record(size, '\0');
  read_at(input, offset, record.data(), size);
  if (!record.starts_with(signature)) throw_invalid_archive();
  return record;
}

/// Returns the bytes of the central directory.
std::string read_directory_bytes(std::istream& input, std::uint64_t archive_size) {
  constexpr std::size_t max_comment_size = 0xFFFF;
  if (archive_size < end_record_size) throw_invalid_archive();
  const std::size_t tail_size = std::min<std::uint64_t>(
      archive_size, zip64_locator_size + end_record_size + max_comment_size);
  const std::string tail = read_record(input, archive_size - tail_size, tail_size);
  const std::size_t end_record = tail.rfind(end_record_signature, tail_size - end_record_size);
  if (end_record == std::string::npos) throw_invalid_archive();
  std::uint64_t size = decode_integer(tail, end_record + 12, 4);
  std::uint64_t offset = decode_integer(tail, end_record + 16, 4);
  if (end_record >= zip64_locator_size && std::string_view(tail)
                                              .substr(end_record - zip64_locator_size)
                                              .starts_with(zip64_locator_signature)) {
    const std::string zip64_record =
        read_record(input, decode_integer(tail, end_record - zip64_locator_size + 8, 8),
                    zip64_end_record_size, zip64_end_record_signature);
    size = decode_integer(zip64_record, 40, 8);
    offset = decode_integer(zip64_record, 48, 8);
  }
  if (offset > archive_size || size > archive_size - offset) throw_invalid_archive();
  return read_record(input, offset, size);
}

/// Replaces each placeholder in `member` by its value from the ZIP64 field of `extra_fields`.
void apply_zip64_field(std::string_view extra_fields, ZipMember& member) {
  for (std::size_t offset = 0; offset + 4 <= extra_fields.size();) {
    const std::uint64_t id = decode_integer(extra_fields, offset, 2);
    std::string_view field =
        extra_fields.substr(offset + 4, decode_integer(extra_fields, offset + 2, 2));
    offset += 4 + field.size();
    if (id != zip64_field_id) continue;
    for (std::uint64_t* value : {&member.size, &member.packed_size, &member.header_offset}) {
      if (*value != zip64_placeholder) continue;
      *value = decode_integer(field, 0, 8);
      field.remove_prefix(8);
    }
  }
}

/// Appends the fields that a local header and a directory entry have in common.
void append_member_fields(std::string& record, const ZipMember& member, std::size_t extra_size) {
  constexpr std::uint16_t earliest_date = 0x21;  // 1980-01-01, so that the bytes are reproducible
  append_integer(record, zip64_version, 2);
  append_integer(record, member.flags, 2);
  append_integer(record, member.method, 2);
  append_integer(record, 0, 2);  // time
  append_integer(record, earliest_date, 2);
  append_integer(record, member.checksum, 4);
  append_integer(record, zip64_placeholder, 4);  // packed size
  append_integer(record, zip64_placeholder, 4);  // size
  append_integer(record, member.name.size(), 2);
  append_integer(record, extra_size, 2);
}

std::string encode_zip64_field(std::initializer_list<std::uint64_t> values) {
  std::string field;
  append_integer(field, zip64_field_id, 2);
  append_integer(field, 8 * values.size(), 2);
  for (const std::uint64_t value : values) append_integer(field, value, 8);
  return field;
}

std::uint32_t update_checksum(std::uint32_t checksum, const void* data, std::size_t size) {
  for (std::size_t offset = 0; offset < size; offset += zip_block_size) {
    checksum = static_cast<std::uint32_t>(
        crc32(checksum, static_cast<const Bytef*>(data) + offset,
              static_cast<uInt>(std::min(zip_block_size, size - offset))));
    InterruptScope::poll();
  }
  return checksum;
}

}  // namespace

ZipDirectory read_zip_directory(std::istream& input) {
  const std::streamoff archive_size = input.seekg(0, std::ios::end).tellg();
  if (archive_size < 0) throw_invalid_archive();
  ZipDirectory directory{{}, static_cast<std::uint64_t>(archive_size)};
  const std::string bytes = read_directory_bytes(input, directory.archive_size);
  for (std::string_view entry = bytes; !entry.empty();) {
    const std::size_t name_size = decode_integer(entry, 28, 2);
    const std::size_t extra_size = decode_integer(entry, 30, 2);
    const std::size_t entry_size =
        directory_entry_size + name_size + extra_size + decode_integer(entry, 32, 2);
    if (!entry.starts_with(directory_entry_signature) || entry_size > entry.size()) {
      throw_invalid_archive();
    }
    ZipMember member{.name = std::string(entry.substr(directory_entry_size, name_size)),
                     .flags = static_cast<std::uint16_t>(decode_integer(entry, 8, 2)),
                     .method = static_cast<std::uint16_t>(decode_integer(entry, 10, 2)),
                     .checksum = static_cast<std::uint32_t>(decode_integer(entry, 16, 4)),
                     .packed_size = decode_integer(entry, 20, 4),
                     .size = decode_integer(entry, 24, 4),
                     .header_offset = decode_integer(entry, 42, 4)};
    apply_zip64_field(entry.substr(directory_entry_size + name_size, extra_size), member);
    directory.members.push_back(std::move(member));
    entry.remove_prefix(entry_size);
  }
  return directory;
}

struct ZipMemberReader::Inflater {
  Inflater() {
    // A negative window size selects a raw deflate stream, which has no zlib header.
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream); }

  z_stream stream{};
  std::array<Bytef, 1 << 16> input_buffer{};
};

ZipMemberReader::ZipMemberReader(std::istream& input, const ZipMember& member)
    : input_(input),
      member_(member),
      remaining_packed_size_(member.packed_size),
      remaining_size_(member.size) {
  if (member.method != stored_method && member.method != deflated_method) {
    throw_error(to_printable(member.name),
                " is compressed by a method that NumPy does not use (ZIP method ", member.method,
                "); save the file with numpy.savez or numpy.savez_compressed");
  }
  if ((member.flags & encrypted_flag) != 0) {
    throw_error(to_printable(member.name), " is encrypted; save the file without a password");
  }
  const std::string header = read_record(
      input, member.header_offset, local_header_size + member.name.size(), local_header_signature);
  if (decode_integer(header, 26, 2) != member.name.size() || !header.ends_with(member.name)) {
    throw_corrupt_error("its name differs from that in the archive's directory");
  }
  packed_offset_ = member.header_offset + header.size() + decode_integer(header, 28, 2);
  if (member.method == deflated_method) inflater_ = std::make_unique<Inflater>();
}

ZipMemberReader::~ZipMemberReader() = default;

void ZipMemberReader::read_bytes(void* target, std::size_t size) {
  if (size > remaining_size_) throw_corrupt_error("its data are truncated");
  for (std::size_t offset = 0; offset < size; offset += zip_block_size) {
    auto* const block = static_cast<unsigned char*>(target) + offset;
    const std::size_t block_size = std::min(zip_block_size, size - offset);
    if (inflater_) {
      inflate_bytes(block, block_size);
    } else {
      read_packed_bytes(block, block_size);
    }
    checksum_ = update_checksum(checksum_, block, block_size);
  }
  remaining_size_ -= size;
  if (remaining_size_ == 0 && checksum_ != member_.checksum) {
    throw_corrupt_error("its CRC-32 checksum does not match");
  }
}

void ZipMemberReader::read_packed_bytes(void* target, std::size_t size) {
  if (size > remaining_packed_size_) throw_corrupt_error("its data are truncated");
  read_at(input_, packed_offset_, target, size);
  packed_offset_ += size;
  remaining_packed_size_ -= size;
}

void ZipMemberReader::inflate_bytes(unsigned char* target, std::size_t size) {
  z_stream& stream = inflater_->stream;
  auto& buffer = inflater_->input_buffer;
  stream.next_out = target;
  stream.avail_out = static_cast<uInt>(size);
  while (stream.avail_out != 0) {
    if (stream.avail_in == 0) {
      stream.next_in = buffer.data();
      stream.avail_in =
          static_cast<uInt>(std::min<std::uint64_t>(buffer.size(), remaining_packed_size_));
      read_packed_bytes(buffer.data(), stream.avail_in);
    }
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && (status != Z_STREAM_END || stream.avail_out != 0)) {
      throw_corrupt_error("its compressed data are invalid or truncated");
    }
  }
}

void ZipMemberReader::throw_corrupt_error(const char* cause) const {
  throw_error(to_printable(member_.name), " is corrupt: ", cause);
}

void ZipWriter::add_member(const std::string& name, std::string_view prefix,
                           std::span<const std::byte> data) {
  const std::uint64_t size = prefix.size() + data.size();
  const std::uint32_t checksum =
      update_checksum(update_checksum(0, prefix.data(), prefix.size()), data.data(), data.size());
  members_.push_back({name, 0, stored_method, checksum, size, size, offset_});
  const std::string zip64_field = encode_zip64_field({size, size});
  std::string header(local_header_signature);
  append_member_fields(header, members_.back(), zip64_field.size());
  write_bytes(header + name + zip64_field);
  write_bytes(prefix);
  write_bytes({reinterpret_cast<const char*>(data.data()), data.size()});
}

void ZipWriter::write_directory() {
  const std::uint64_t directory_offset = offset_;
  for (const ZipMember& member : members_) {
    const std::string zip64_field =
        encode_zip64_field({member.size, member.packed_size, member.header_offset});
    std::string entry(directory_entry_signature);
    append_integer(entry, zip64_version, 2);
    append_member_fields(entry, member, zip64_field.size());
    entry.append(10, '\0');                       // comment size, disk number and file attributes
    append_integer(entry, zip64_placeholder, 4);  // header offset
    write_bytes(entry.append(member.name).append(zip64_field));
  }

  std::string trailer(zip64_end_record_signature);
  append_integer(trailer, zip64_end_record_size - 12, 8);  // the size of the remaining fields
  append_integer(trailer, zip64_version, 2);
  append_integer(trailer, zip64_version, 2);
  append_integer(trailer, 0, 8);  // two disk numbers
  append_integer(trailer, members_.size(), 8);
  append_integer(trailer, members_.size(), 8);
  append_integer(trailer, offset_ - directory_offset, 8);
  append_integer(trailer, directory_offset, 8);

  trailer += zip64_locator_signature;
  append_integer(trailer, 0, 4);  // disk number
  append_integer(trailer, offset_, 8);
  append_integer(trailer, 1, 4);  // disk count

  trailer += end_record_signature;
  append_integer(trailer, 0, 4);  // two disk numbers
  append_integer(trailer, members_.size(), 2);
  append_integer(trailer, members_.size(), 2);
  append_integer(trailer, offset_ - directory_offset, 4);
  append_integer(trailer, std::min<std::uint64_t>(directory_offset, zip64_placeholder), 4);
  append_integer(trailer, 0, 2);  // comment size
  write_bytes(trailer);
}

void ZipWriter::write_bytes(std::string_view bytes) {
  output_.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  offset_ += bytes.size();
}

}  // namespace femtobarn::calo
