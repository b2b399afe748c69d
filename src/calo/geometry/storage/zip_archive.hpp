#pragma once

// The subset of the ZIP format that NumPy uses: stored or deflated members, with ZIP64 sizes.
// Readers throw ArgumentError for an invalid archive.

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace femtobarn::calo {

/// An entry of an archive's central directory.
struct ZipMember {
  std::string name;
  std::uint16_t flags = 0;
  std::uint16_t method = 0;
  std::uint32_t checksum = 0;  ///< the CRC-32 of the unpacked bytes
  std::uint64_t packed_size = 0, size = 0;
  std::uint64_t header_offset = 0;
};

struct ZipDirectory {
  std::vector<ZipMember> members;
  std::uint64_t archive_size = 0;
};

ZipDirectory read_zip_directory(std::istream& input);

/// Unpacks one member sequentially, with constant memory.
class ZipMemberReader {
 public:
  ZipMemberReader(std::istream& input, const ZipMember& member);
  ZipMemberReader(const ZipMemberReader&) = delete;
  ZipMemberReader& operator=(const ZipMemberReader&) = delete;
  ~ZipMemberReader();

  /// Fills `target` with the next `size` bytes. Reading the last byte verifies the checksum.
  void read_bytes(void* target, std::size_t size);

  [[nodiscard]] std::uint64_t remaining_size() const { return remaining_size_; }

 private:
  struct Inflater;

  void read_packed_bytes(void* target, std::size_t size);
  void inflate_bytes(unsigned char* target, std::size_t size);
  [[noreturn]] void throw_corrupt_error(const char* cause) const;

  std::istream& input_;
  const ZipMember& member_;
  std::uint64_t packed_offset_ = 0, remaining_packed_size_, remaining_size_;
  std::uint32_t checksum_ = 0;
  std::unique_ptr<Inflater> inflater_;  ///< null for a stored member
};

/// Writes an archive of uncompressed members. The stream's state reports any failure.
class ZipWriter {
 public:
  explicit ZipWriter(std::ostream& output) : output_(output) {}

  /// Adds a member whose content is `prefix` followed by `data`.
  void add_member(const std::string& name, std::string_view prefix,
                  std::span<const std::byte> data);

  /// Completes the archive.
  void write_directory();

 private:
  void write_bytes(std::string_view bytes);

  std::ostream& output_;
  std::uint64_t offset_ = 0;
  std::vector<ZipMember> members_;
};

}  // namespace femtobarn::calo
