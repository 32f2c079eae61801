// What changes from step to step. It lives in device memory, because a graph
// freezes the values of kernel arguments.
#pragma once

constexpr int kPageTokens = 64;
constexpr int kMaxTentative = 16;

struct Span {
  int slot;
  int start;  // tokens that earlier steps consumed
  int first_column;
  int columns;
  int first_page;  // where its page table begins in Step::pages
  int source;
  int tentative, replay;
  int reset_counts, counted_count;
  int counted[kMaxTentative];
};

struct Column {
  int token;
  int span;
  int index;  // in its sequence
  int position[3];
};

struct Draw {
  int slot;
  int output;  // the column of logits
  int mask;    // where its words begin in Step::pages, or -1
  int first_draft, drafts;  // the columns whose tokens count as drawn
  int top_k;
  float temperature, top_p, min_p, presence, frequency, uniform;
};

struct Step {
  const Span* spans;
  const Column* columns;
  const int* pages;  // the page tables, then the masks
};
