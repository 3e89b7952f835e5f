// The tools: what the pointer, the fingers and the keyboard's pen do to the mask.

import { Mask, PAINT } from "./mask.js";
import { View, clamp } from "./view.js";

const CLICK = 6; // Pixels of the screen. A shorter drag is a click.
const CLOSE = 14; // An outline ends this near to its first corner.

const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

export class Editor {
  tool = "select";
  #width = 36; // Of the brush, in pixels of the screen.
  #pen = { x: 0, y: 0 }; // In pixels of the mask.
  #stroke = null;
  #outline = []; // The corners that were clicked so far.
  #pointers = new Map(); // The last event of each that is down.
  #pans = false;

  /** `page` has `canDraw()`, `onSelect({ point or box, erases })` and `onChange()`. */
  constructor(ui, page) {
    Object.assign(this, { ui, page });
    this.mask = new Mask(ui.mask, page.onChange);
    this.view = new View(ui, () => this.#drawGuides());
    const { table } = ui;
    table.onpointerdown = (event) => this.#press(event);
    table.onpointermove = (event) => this.#drag(event);
    table.onpointerup = table.onpointercancel = (event) => this.#lift(event);
    table.oncontextmenu = table.onauxclick = (event) => event.preventDefault();
    table.onmousedown = (event) => { if (event.button === 1) event.preventDefault(); };
    table.onwheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // A touchpad's pinch sets ctrlKey too.
      event.preventDefault();
      this.view.zoomBy(Math.exp(-clamp(event.deltaY, -30, 30) / 100), event);
    };
  }

  get isDrawing() { return Boolean(this.#stroke || this.#outline.length); }

  open(size, start, history) {
    this.#stroke = null;
    this.#outline = [];
    this.#pen = { x: size.width / 2, y: size.height / 2 };
    this.ui.guides.setAttribute("viewBox", `0 0 ${size.width} ${size.height}`);
    this.mask.open(size, start, history);
    this.view.reset();
  }

  choose(tool) {
    this.finishShape();
    this.tool = tool;
    this.#drawGuides();
    this.page.onChange();
  }

  widenBy(factor) {
    this.#width = clamp(this.#width * factor, 3, 300);
    this.#drawGuides();
  }

  undo() {
    if (!this.#outline.pop()) this.mask.undo();
    this.#drawGuides();
  }

  /** Move the pen by pixels of the screen. */
  nudge(dx, dy) {
    const { width, height } = this.ui.mask;
    this.#moveTo({
      x: clamp(this.#pen.x + dx / this.view.scale, 0, width),
      y: clamp(this.#pen.y + dy / this.view.scale, 0, height),
    });
    this.ui.pen.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  penDown(erases) {
    if (!this.page.canDraw()) return;
    this.ui.mask.hidden = false;
    this.#stroke ??= { points: [], erases: erases || this.tool === "eraser" };
    this.#moveTo(this.#pen);
  }

  penUp() {
    if (!this.#stroke) return;
    const { points, erases } = this.#stroke;
    const reach = points.reduce((most, point) => Math.max(most, distance(point, points[0])), 0);
    const isClick = reach * this.view.scale < CLICK;
    if (this.tool === "select") {
      this.page.onSelect(isClick ? { point: points[0], erases } : { box: this.#corners(), erases });
    } else if (this.tool === "outline" && (isClick || this.#outline.length)) {
      this.#addCorners(isClick ? points.slice(0, 1) : points, erases);
    } else {
      const circles = this.#isBrush && reach > 1.5 * this.#diameter
        && distance(points[0], points.at(-1)) < Math.max(this.#diameter, reach / 8);
      this.#trace(circles ? points : this.#corners(), erases).fill();
      this.mask.commit();
    }
    this.#stroke = null;
    this.#drawGuides();
    this.page.onChange();
  }

  /** End what is being drawn, and tell whether there was anything. */
  finishShape() {
    const { isDrawing } = this;
    this.penUp();
    this.#closeOutline(this.#outline.erases);
    this.#drawGuides();
    return isDrawing;
  }

  get #isBrush() { return this.tool === "brush" || this.tool === "eraser"; }

  // Anything thinner than this could miss every pixel's middle, and so paint nothing.
  get #diameter() { return Math.max(this.#width / this.view.scale, 1.7); }

  #press(event) {
    this.ui.table.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, event);
    this.#pans ||= event.button === 1 || this.#pointers.size > 1;
    if (this.#pans) { // The first of two fingers has painted a little by now.
      this.#stroke = null;
      this.mask.show();
    } else {
      this.#moveTo(this.view.locate(event));
      this.penDown(event.shiftKey || event.button === 2);
    }
  }

  #drag(event) {
    const before = this.#pointers.get(event.pointerId);
    if (before) this.#pointers.set(event.pointerId, event);
    const other = [...this.#pointers.values()].find((one) => one !== event);
    if (!this.#pans) this.#moveTo(this.view.locate(event));
    else if (before) this.view.follow(before, event, other);
  }

  #lift(event) {
    this.#pointers.delete(event.pointerId);
    this.#pans &&= this.#pointers.size > 0;
    this.penUp();
  }

  #moveTo(point) {
    this.#pen = point;
    this.#stroke?.points.push(point);
    if (this.#stroke && this.#isBrush) {
      const context = this.#trace(this.#stroke.points.slice(-2), this.#stroke.erases);
      context.stroke();
      context.beginPath();
      context.arc(point.x, point.y, this.#diameter / 2, 0, 2 * Math.PI);
      context.fill();
    }
    this.#drawGuides();
  }

  #addCorners(points, erases) {
    const isNear = (corner) => distance(corner, points.at(-1)) * this.view.scale < CLOSE;
    const ends = this.#outline.length > 2 && [this.#outline[0], this.#outline.at(-1)].some(isNear);
    if (ends) return this.#closeOutline(erases);
    this.#outline = Object.assign([...this.#outline, ...points], { erases });
  }

  #closeOutline(erases) {
    const corners = this.#outline;
    this.#outline = [];
    if (corners.length < 3) return;
    this.#trace(corners, erases).fill();
    this.mask.commit();
  }

  /** The corners of the box or outline that is being drawn. */
  #corners() {
    const points = this.#stroke?.points ?? [];
    if (this.tool === "outline") return [...this.#outline, ...(this.#stroke ? points : [this.#pen])];
    if (!this.#stroke || this.#isBrush) return [];
    const [from, to] = [points[0], points.at(-1)];
    return [from, { x: to.x, y: from.y }, to, { x: from.x, y: to.y }];
  }

  #trace(points, erases) {
    const { context } = this.mask;
    context.globalCompositeOperation = erases ? "destination-out" : "source-over";
    context.fillStyle = context.strokeStyle = `rgb(${PAINT})`;
    context.lineWidth = this.#diameter;
    context.beginPath();
    for (const { x, y } of points) context.lineTo(x, y);
    return context;
  }

  #drawGuides() {
    const { shape, pen } = this.ui;
    shape.setAttribute("points", this.#corners().map(({ x, y }) => `${x},${y}`).join(" "));
    pen.setAttribute("cx", this.#pen.x);
    pen.setAttribute("cy", this.#pen.y);
    pen.setAttribute("r", this.#isBrush ? this.#diameter / 2 : 3 / this.view.scale);
  }
}
