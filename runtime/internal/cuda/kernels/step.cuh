// What changes from step to step. It lives in device memory, because a graph
// freezes the values of kernel arguments.
#pragma once

constexpr int kPageTokens = 64;

struct Span {
  int slot;
  int start;  // tokens that earlier steps consumed
  int first_column;
  int columns;
  int first_page;  // where its page table begins in Step::pages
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
  int first;
  int top_k;
  float temperature, top_p, min_p, presence, frequency, uniform;
};

struct Step {
  const Span* spans;
  const Column* columns;
  const int* pages;
};
