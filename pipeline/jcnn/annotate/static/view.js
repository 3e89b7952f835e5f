// Where the picture lies on the screen: zooming and panning, by buttons, wheel and fingers.

const MOST_ZOOM = 16;
const MARGIN = 24; // #table's padding.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class View {
  #zoom = 1;

  /** `mask` has the picture's size in its own pixels. */
  constructor({ viewport, sheet, mask }, onLayOut) {
    Object.assign(this, { viewport, sheet, mask, onLayOut });
    new ResizeObserver(() => this.#layOut()).observe(viewport, { box: "border-box" });
  }

  /** Pixels of the screen for each of the mask. */
  get scale() {
    const { offsetWidth, offsetHeight } = this.viewport;
    const fit = Math.min(
      (offsetWidth - 2 * MARGIN - 1) / this.mask.width,
      (offsetHeight - 2 * MARGIN - 1) / this.mask.height,
    );
    return Math.max(fit, 0.01) * this.#zoom;
  }

  reset() {
    this.#zoom = 1;
    this.#layOut();
  }

  /** The pixel of the mask at a place on the screen. */
  locate({ clientX, clientY }) {
    const { left, top } = this.sheet.getBoundingClientRect();
    return { x: (clientX - left) / this.scale, y: (clientY - top) / this.scale };
  }

  /** Zoom about a place on the screen, by default the middle of what is shown. */
  zoomBy(factor, place = this.#middle()) {
    const pixel = this.locate(place);
    this.#zoom = clamp(this.#zoom * factor, 1, MOST_ZOOM);
    this.#layOut();
    const now = this.locate(place);
    this.panBy((now.x - pixel.x) * this.scale, (now.y - pixel.y) * this.scale);
  }

  panBy(dx, dy) { this.viewport.scrollBy(-dx, -dy); }

  /** Follow one finger of two, or a dragging middle button, from one event to the next. */
  follow(before, after, other) {
    const [dx, dy] = [after.clientX - before.clientX, after.clientY - before.clientY];
    if (!other) return this.panBy(dx, dy);
    const apart = (one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
    this.zoomBy(apart(after) / apart(before), {
      clientX: (before.clientX + other.clientX) / 2,
      clientY: (before.clientY + other.clientY) / 2,
    });
    this.panBy(dx / 2, dy / 2);
  }

  #middle() {
    const { left, top, width, height } = this.viewport.getBoundingClientRect();
    return { clientX: left + width / 2, clientY: top + height / 2 };
  }

  #layOut() {
    this.sheet.style.width = `${this.mask.width * this.scale}px`;
    this.sheet.style.height = `${this.mask.height * this.scale}px`;
    this.onLayOut();
  }
}
