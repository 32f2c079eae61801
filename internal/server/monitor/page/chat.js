// The chat box: a client of Chat Completions. It follows stats.js in one module.

let conversation = [];
let answering = null; // the AbortController of the reply under way

async function* frames(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ;) {
    const {value, done} = await reader.read();
    if (done) throw new Error("The connection closed before the answer was complete.");
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) {
      if (line === "data: [DONE]") return;
      if (line.startsWith("data: ")) yield JSON.parse(line.slice("data: ".length));
    }
  }
}

async function streamReply(messages, signal, {reasoning, answer, note}) {
  const response = await request("v1/chat/completions", {
    method: "POST", signal, headers: {"Content-Type": "application/json"},
    body: JSON.stringify({model: latest.model, messages, stream: true, enable_thinking: $("think").checked}),
  });
  if (!response.ok) throw new Error((await response.json()).error.message);
  for await (const {error, choices, timings} of frames(response)) {
    if (error) throw new Error(error.message);
    const {delta = {}, finish_reason: finish} = choices[0] ?? {};
    reasoning.textContent += delta.reasoning_content ?? "";
    answer.textContent += delta.content ?? "";
    if (timings) {
      note.textContent = `${number(timings.predicted_n)} tokens · ${rate(timings.predicted_per_second, 1)} tok/s · ` +
        `first after ${duration(timings.ttft_ms / 1000)}${finish === "length" ? " · cut off at the limit" : ""}`;
    }
    scrollTranscript();
  }
}

const scrollTranscript = () => { $("transcript").scrollTop = $("transcript").scrollHeight; };

async function ask(text) {
  const turns = conversation, question = {role: "user", content: text};
  const reply = {reasoning: element("p", "", "reasoning"), answer: element("p", "", "answer"), note: element("small")};
  $("transcript").append(element("p", text, "user"), ...Object.values(reply));
  scrollTranscript();
  answering = new AbortController();
  show("send", "Stop");
  try {
    await streamReply([...turns, question], answering.signal, reply);
    turns.push(question, {role: "assistant", content: reply.answer.textContent});
  } catch (error) {
    const stopped = answering.signal.aborted;
    Object.assign(reply.note, {textContent: stopped ? "Stopped." : error.message, className: stopped ? "" : "error"});
    if (!stopped) $("prompt").value ||= text;
  }
  answering = null;
  show("send", "Send");
  scrollTranscript();
}

$("ask").addEventListener("submit", event => {
  event.preventDefault();
  const text = $("prompt").value.trim();
  if (answering) return answering.abort();
  $("prompt").value = "";
  if (text) ask(text);
});

$("clear").addEventListener("click", () => {
  answering?.abort();
  conversation = [];
  $("transcript").replaceChildren();
});
