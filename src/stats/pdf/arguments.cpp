#include "stats/pdf/arguments.hpp"

#include "graph/expression/analysis.hpp"

namespace femtobarn::stats {

void replace_in_argument(ArgumentValue& value, const std::map<std::string, Expr>& replacements) {
  if (auto* const formula = std::get_if<Expr>(&value)) {
    *formula = replace_variables(*formula, replacements);
  } else if (auto* const formulas = std::get_if<std::vector<Expr>>(&value)) {
    for (Expr& element : *formulas) element = replace_variables(element, replacements);
  } else if (auto* const record = std::get_if<Record>(&value)) {
    *record = replace_in_record(*record, replacements);
  } else if (auto* const records = std::get_if<std::vector<Record>>(&value)) {
    for (Record& element : *records) element = replace_in_record(element, replacements);
  }
}

Record replace_in_record(const Record& record, const std::map<std::string, Expr>& replacements) {
  std::vector<RecordField> fields = record.fields();
  for (RecordField& field : fields) {
    if (const auto* x = std::get_if<Observable>(&field.value)) field.value = Expr(*x);
    replace_in_argument(field.value, replacements);
  }
  return {record.kind(), std::move(fields)};
}

}  // namespace femtobarn::stats
