// Follows Pi's editor, to tell typed text from the rest, and to keep typing from answering a card.
import type { ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import { decodeKittyPrintable, getKeybindings } from "@earendil-works/pi-tui";

const PAUSE_MS = 1000;
const READING_MS = 500;
// A character or a paste.
const TEXT = /^([^\x00-\x1f]|\x1b\[200~)/;

const countWords = (text: string) => text.match(/\S+/g)?.length ?? 0;

export class Keyboard {
  // The editor's text, if all of it was typed.
  typed = "";
  #text = "";
  #isPasted = false;
  #lastKey = 0;
  #cardShown = 0;
  #isIgnoring = false;
  #isChoosing = false;
  #hasStrayText = false;

  watch(ui: ExtensionUIContext) {
    // This runs before Pi acts on the key.
    ui.onTerminalInput((key) => {
      this.#read(ui.getEditorText().trim());
      this.#isIgnoring &&= Date.now() - this.#lastKey < PAUSE_MS;
      this.#lastKey = Date.now();
      return { consume: this.#isStray(key) || this.#isIgnoring || Date.now() - this.#cardShown < READING_MS };
    });
  }

  // Keys do nothing at first. If the person is in the middle of a message, that lasts until they pause.
  ignoreTyping(ui: ExtensionUIContext) {
    this.#cardShown = Date.now();
    this.#isIgnoring = Boolean(ui.getEditorText());
  }

  choose(ui: ExtensionUIContext, heading: string, labels: string[], signal: AbortSignal) {
    this.#isChoosing = true;
    this.#hasStrayText = false;
    return ui.select(heading, labels, { signal }).finally(() => (this.#isChoosing = false));
  }

  // Text that is typed at a card's answers was meant for the editor, and so is the Enter that ends it.
  #isStray(key: string) {
    if (!this.#isChoosing) return false;
    if (TEXT.test(key) || decodeKittyPrintable(key)) return (this.#hasStrayText = true);
    const is = (action: string) => getKeybindings().matches(key, `tui.select.${action}`);
    const isStray = this.#hasStrayText && (is("confirm") || key === "\n");
    if (isStray || is("up") || is("down")) this.#hasStrayText = false;
    return isStray;
  }

  // One key adds at most one word. More came from a paste, the clipboard, the history or another editor.
  #read(text: string) {
    const added = countWords(text) - countWords(this.#text);
    this.#isPasted = Boolean(text) && (this.#isPasted || added > 1);
    this.#text = text;
    if (text) this.typed = this.#isPasted ? "" : text;
  }
}
