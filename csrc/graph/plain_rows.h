// Reads the commonest rows quickly: small integer ids, perhaps a weight, and nothing that needs a
// decision, such as a quote, a blank or a comment. TableScanner reads all other rows.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "graph/id_pool.h"
#include "graph/table_form.h"

namespace pgl {

class PlainRows {
 public:
  explicit PlainRows(const TableForm& form);

  // How far the text may be read: to a line's end, after which a whole word can still be loaded.
  // It is the text's start if this form has no plain rows.
  const char* limit(std::string_view text) const;

  // Reads up to the first row that is not plain, moves `at` there, and returns the number of rows.
  // `end` follows a line feed, and is within the limit.
  int64_t read(const char*& at, const char* end, IdPool::Piece& ids, Growing<float>& weights) const;

 private:
  const char* read_row(const char* at, const char* end, IdPool::Piece& ids,
                       Growing<float>& weights) const;
  const char* read_pairs(const char* at, const char* end, IdPool::Piece& ids) const;

  std::string roles_;  // empty if this form has no plain rows
  char decimal_;
  bool has_pairs_;  // a row is two ids and no more
  std::array<bool, 256> separates_{}, in_word_{}, begins_comment_{};
};

}  // namespace pgl
