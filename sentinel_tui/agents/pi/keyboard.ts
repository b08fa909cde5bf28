// Follows Pi's editor, to tell typed text from the rest, and to keep typing from answering a card.
import type { ExtensionUIContext } from "@earendil-works/pi-coding-agent";

const PAUSE_MS = 1000;
const READING_MS = 500;

const countWords = (text: string) => text.match(/\S+/g)?.length ?? 0;

export class Keyboard {
  // The editor's text, if all of it was typed.
  typed = "";
  #text = "";
  #isPasted = false;
  #lastKey = 0;
  #cardShown = 0;
  #isIgnoring = false;

  watch(ui: ExtensionUIContext) {
    // This runs before Pi acts on the key.
    ui.onTerminalInput(() => {
      this.#read(ui.getEditorText().trim());
      this.#isIgnoring &&= Date.now() - this.#lastKey < PAUSE_MS;
      this.#lastKey = Date.now();
      return { consume: this.#isIgnoring || Date.now() - this.#cardShown < READING_MS };
    });
  }

  // Keys do nothing at first. If the person is in the middle of a message, that lasts until they pause.
  ignoreTyping(ui: ExtensionUIContext) {
    this.#cardShown = Date.now();
    this.#isIgnoring = Boolean(ui.getEditorText());
  }

  // One key adds at most one word. More came from a paste, the clipboard, the history or another editor.
  #read(text: string) {
    const added = countWords(text) - countWords(this.#text);
    this.#isPasted = Boolean(text) && (this.#isPasted || added > 1);
    this.#text = text;
    if (text) this.typed = this.#isPasted ? "" : text;
  }
}
