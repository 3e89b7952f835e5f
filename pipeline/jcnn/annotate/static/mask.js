// One mask on a canvas, with its history. A state holds a 0 or 1 a pixel, so that what is shown
// is what is saved, and the clicks that made it, if any did.

export const PAINT = [0, 230, 255];
const MOST_UNDOS = 50;

export class Mask {
  history = { states: [], at: 0 };

  constructor(canvas, onChange) {
    Object.assign(this, { canvas, onChange });
    this.context = canvas.getContext("2d", { willReadFrequently: true });
  }

  get state() { return this.history.states[this.history.at]; }
  get canUndo() { return this.history.at > 0; }
  get canRedo() { return this.history.at < this.history.states.length - 1; }
  get isEmpty() { return !this.state?.pixels.includes(1); }

  /** Begin with `history` if given, else with the picture `start`, else with nothing. */
  open({ width, height }, start, history) {
    Object.assign(this.canvas, { width, height });
    this.history = history ?? { states: [{ pixels: this.pixelsOf(start) }], at: 0 };
    this.show();
  }

  undo() { if (this.canUndo) this.#step(-1); }
  redo() { if (this.canRedo) this.#step(1); }
  clear() { if (!this.isEmpty) this.commit({ pixels: this.pixelsOf(null) }); }

  /** Add a state: by default, what has been painted on the canvas. */
  commit(state = { pixels: read(this.context) }) {
    const { history } = this;
    history.states = [...history.states.slice(0, history.at + 1).slice(-MOST_UNDOS), state];
    history.at = history.states.length - 1;
    this.show();
  }

  /** Put a picture one undo away, and leave the present state as it is. */
  putBehind(picture) {
    const { state } = this;
    this.commit({ pixels: this.pixelsOf(picture) });
    this.commit(state);
  }

  pixelsOf(picture) {
    const context = new OffscreenCanvas(this.canvas.width, this.canvas.height).getContext("2d");
    if (picture) context.drawImage(picture, 0, 0);
    return read(context);
  }

  /** A PNG's bytes. `toBlob` would wait up to a second for the browser to idle. */
  toPng({ empty = false } = {}) {
    const { width, height } = this.canvas;
    const blank = Object.assign(document.createElement("canvas"), { width, height });
    const [, encoded] = (empty ? blank : this.canvas).toDataURL().split(",");
    return Uint8Array.from(atob(encoded), (letter) => letter.charCodeAt(0));
  }

  show() {
    const image = new ImageData(this.canvas.width, this.canvas.height);
    const shown = new Uint32Array(image.data.buffer);
    const [paint] = new Uint32Array(Uint8Array.of(...PAINT, 255).buffer);
    const { pixels } = this.state;
    for (let i = 0; i < pixels.length; i++) shown[i] = pixels[i] * paint;
    this.context.putImageData(image, 0, 0);
    this.onChange();
  }

  #step(by) {
    this.history.at += by;
    this.show();
  }
}

function read(context) {
  const { data } = context.getImageData(0, 0, context.canvas.width, context.canvas.height);
  const pixels = new Uint8Array(data.length / 4);
  for (let i = 0; i < pixels.length; i++) pixels[i] = data[4 * i + 3] >> 7;
  return pixels;
}
