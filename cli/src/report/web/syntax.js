// Colours one line at a time. The name of a pattern's group is the class of what it matches.

const anyOf = (list) => String.raw`\b(?:${list.trim().split(/\s+/).join("|")})\b`;
const NUMBER = String.raw`(?<literal>\b\d[\w.]*)`;
const STRING = String.raw`(?<string>"[^"]*"?|'[^']*'?)`;

const FORTRAN_WORDS = anyOf(`
  allocatable allocate associate attributes bind block call case character class common complex concurrent constant
  contains contiguous continue cycle data deallocate device dimension do double elemental else elseif end enddo endif
  exit external forall function global goto host if implicit import include integer intent interface logical managed
  module none only optional parameter pinned pointer precision print private procedure program public pure read real
  recursive result return save select shared stop subroutine target then type use value volatile where while write`);

const CUDA_WORDS = anyOf(String.raw`
  __\w+__ auto bool break case char class const constexpr continue default do double else extern false float for goto
  if inline int long namespace return short sizeof static struct switch template true typename unsigned using void
  volatile while`);

function fortranSyntax(commentStart) {
  const directive = String.raw`(?<directive>^\s*(?:#|!(?:\$|dir\$|@cuf)).*|^[c*]\$.*|<<<|>>>)`;
  const parts = [directive, `(?<comment>(?:${commentStart}).*)`, STRING, NUMBER, `(?<keyword>${FORTRAN_WORDS})`];
  return new RegExp(parts.join("|"), "gi");
}

const C_COMMENT = String.raw`(?<comment>//.*|/\*.*?(?:\*/|$))`;
const SYNTAX = {
  free: fortranSyntax("!"),
  fixed: fortranSyntax("!|^[c*]"),
  cuda: new RegExp([String.raw`(?<directive>^\s*#.*)`, C_COMMENT, STRING, NUMBER, `(?<keyword>${CUDA_WORDS})`].join("|"), "g"),
  assembly: new RegExp(
    [
      C_COMMENT,
      String.raw`(?<directive>(?<![\w.])\.\w+|\$\w+)`,
      NUMBER,
      String.raw`(?<keyword>\b[a-zA-Z][\w.:]*(?<=(?:^|\*/|@!?%?\w+)\s+[\w.:]+))`,
    ].join("|"),
    "g",
  ),
};

function syntaxOf(file) {
  if (/\.(c|cc|cpp|cxx|cu|cuh|hpp)$/i.test(file)) return SYNTAX.cuda;
  return /\.(f|for|ftn|f77|fpp)$/i.test(file) ? SYNTAX.fixed : SYNTAX.free;
}

const LONGEST_COLOURED_LINE = 2000;

function coloured(text, syntax) {
  if (text.length > LONGEST_COLOURED_LINE) return [text];
  const parts = [];
  let done = 0;
  for (const match of text.matchAll(syntax)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name] !== undefined);
    parts.push(text.slice(done, match.index), html("span", { class: kind }, match[0]));
    done = match.index + match[0].length;
  }
  return [...parts, text.slice(done)];
}

