// The drawing surface: one mask, its tools, its history and the zoom.

const PAINT = [0, 230, 255];
const MOST_UNDOS = 50;
const MOST_ZOOM = 16;
const MARGIN = 24; // #table's padding.

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Editor {
  tool = "brush";
  #width = 36; // Of the brush, in pixels of the screen.
  #zoom = 1;
  #pen = { x: 0, y: 0 }; // In pixels of the mask.
  #stroke = null;
  #history = { states: [], at: 0 };

  constructor({ viewport, table, sheet, mask, guides, shape, pen }, onChange) {
    Object.assign(this, { viewport, sheet, mask, guides, shape, ring: pen, onChange });
    this.context = mask.getContext("2d", { willReadFrequently: true });
    table.onpointerdown = (event) => {
      table.setPointerCapture(event.pointerId);
      this.#moveTo(this.#locate(event));
      if (event.button !== 1) this.penDown(event.shiftKey || event.button === 2);
    };
    table.onpointermove = (event) => this.#moveTo(this.#locate(event));
    table.onpointerup = table.onpointercancel = () => this.penUp();
    table.oncontextmenu = (event) => event.preventDefault();
    table.onwheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // A pinch sets ctrlKey too.
      event.preventDefault();
      this.zoomBy(Math.exp(-clamp(event.deltaY, -30, 30) / 100));
    };
    new ResizeObserver(() => this.#layOut()).observe(viewport, { box: "border-box" });
  }

  /** Show a mask of this size: the one in `history` if given, else `start`, else none. */
  open({ width, height }, start, history) {
    Object.assign(this.mask, { width, height });
    this.guides.setAttribute("viewBox", `0 0 ${width} ${height}`);
    if (start) this.context.drawImage(start, 0, 0);
    this.#history = history ?? { states: [this.#read()], at: 0 };
    this.#stroke = null;
    this.#zoom = 1;
    this.#pen = { x: width / 2, y: height / 2 };
    this.#layOut();
    this.#show();
  }

  get history() { return this.#history; }
  get canUndo() { return this.#history.at > 0; }
  get canRedo() { return this.#history.at < this.#history.states.length - 1; }
  get isEmpty() { return !this.#history.states[this.#history.at]?.includes(1); }

  /** The mask as a PNG's bytes. `toBlob` would wait up to a second for the browser to idle. */
  toPng() {
    const [, encoded] = this.mask.toDataURL().split(",");
    return Uint8Array.from(atob(encoded), (letter) => letter.charCodeAt(0));
  }

  undo() { if (this.canUndo) this.#step(-1); }
  redo() { if (this.canRedo) this.#step(1); }

  clear() {
    if (this.isEmpty) return;
    this.context.clearRect(0, 0, this.mask.width, this.mask.height);
    this.#commit();
  }

  choose(tool) {
    this.penUp();
    this.tool = tool;
    this.#drawGuides();
    this.onChange();
  }

  widenBy(factor) {
    this.#width = clamp(this.#width * factor, 3, 300);
    this.#drawGuides();
  }

  /** Zoom about the pen. */
  zoomBy(factor) {
    const before = this.#onScreen();
    this.#zoom = clamp(this.#zoom * factor, 1, MOST_ZOOM);
    this.#layOut();
    const after = this.#onScreen();
    this.viewport.scrollBy(after.x - before.x, after.y - before.y);
  }

  /** Move the pen by pixels of the screen. */
  nudge(dx, dy) {
    this.#moveTo({
      x: clamp(this.#pen.x + dx / this.#scale, 0, this.mask.width),
      y: clamp(this.#pen.y + dy / this.#scale, 0, this.mask.height),
    });
    this.ring.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  penDown(erases) {
    this.#stroke ??= { points: [], erases: erases || this.tool === "eraser" };
    this.#moveTo(this.#pen);
  }

  penUp() {
    if (!this.#stroke) return;
    const corners = this.#corners();
    if (corners.length) this.#trace(corners).fill();
    this.#stroke = null;
    this.#drawGuides();
    this.#commit();
  }

  get #scale() {
    const { offsetWidth, offsetHeight } = this.viewport;
    const fit = Math.min(
      (offsetWidth - 2 * MARGIN - 1) / this.mask.width,
      (offsetHeight - 2 * MARGIN - 1) / this.mask.height,
    );
    return Math.max(fit, 0.01) * this.#zoom;
  }

  get #isBrush() { return this.tool === "brush" || this.tool === "eraser"; }

  // Anything thinner than this could miss every pixel's middle, and so paint nothing.
  get #diameter() { return Math.max(this.#width / this.#scale, 1.7); }

  #layOut() {
    this.sheet.style.width = `${this.mask.width * this.#scale}px`;
    this.sheet.style.height = `${this.mask.height * this.#scale}px`;
    this.#drawGuides();
  }

  #locate({ clientX, clientY }) {
    const { left, top } = this.sheet.getBoundingClientRect();
    return { x: (clientX - left) / this.#scale, y: (clientY - top) / this.#scale };
  }

  #onScreen() {
    const { left, top } = this.sheet.getBoundingClientRect();
    return { x: left + this.#pen.x * this.#scale, y: top + this.#pen.y * this.#scale };
  }

  #moveTo(point) {
    this.#pen = point;
    this.#stroke?.points.push(point);
    if (this.#stroke && this.#isBrush) {
      const context = this.#trace(this.#stroke.points.slice(-2));
      context.stroke();
      context.beginPath();
      context.arc(point.x, point.y, this.#diameter / 2, 0, 2 * Math.PI);
      context.fill();
    }
    this.#drawGuides();
  }

  /** The corners of the box or outline that is being drawn. */
  #corners() {
    if (!this.#stroke || this.#isBrush) return [];
    const { points } = this.#stroke;
    if (this.tool === "outline") return points;
    const [from, to] = [points[0], points.at(-1)];
    return [from, { x: to.x, y: from.y }, to, { x: from.x, y: to.y }];
  }

  #trace(points) {
    const { context } = this;
    context.globalCompositeOperation = this.#stroke.erases ? "destination-out" : "source-over";
    context.fillStyle = context.strokeStyle = `rgb(${PAINT})`;
    context.lineWidth = this.#diameter;
    context.beginPath();
    for (const { x, y } of points) context.lineTo(x, y);
    return context;
  }

  #drawGuides() {
    this.shape.setAttribute("points", this.#corners().map(({ x, y }) => `${x},${y}`).join(" "));
    this.ring.setAttribute("cx", this.#pen.x);
    this.ring.setAttribute("cy", this.#pen.y);
    this.ring.setAttribute("r", this.#isBrush ? this.#diameter / 2 : 3 / this.#scale);
  }

  /** The canvas as one 0 or 1 a pixel, so that what is shown is what is saved. */
  #read() {
    const { data } = this.context.getImageData(0, 0, this.mask.width, this.mask.height);
    const state = new Uint8Array(data.length / 4);
    for (let i = 0; i < state.length; i++) state[i] = data[4 * i + 3] >> 7;
    return state;
  }

  #commit() {
    const history = this.#history;
    history.states = [...history.states.slice(0, history.at + 1).slice(-MOST_UNDOS), this.#read()];
    history.at = history.states.length - 1;
    this.#show();
  }

  #step(by) {
    this.#history.at += by;
    this.#show();
  }

  #show() {
    const image = new ImageData(this.mask.width, this.mask.height);
    const pixels = new Uint32Array(image.data.buffer);
    const [paint] = new Uint32Array(Uint8Array.of(...PAINT, 255).buffer);
    const state = this.#history.states[this.#history.at];
    for (let i = 0; i < state.length; i++) pixels[i] = state[i] * paint;
    this.context.putImageData(image, 0, 0);
    this.onChange();
  }
}
