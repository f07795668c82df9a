"use strict";(self.rspackChunkjupyter_memmagic=self.rspackChunkjupyter_memmagic||[]).push([["style_index_css"],{"./node_modules/css-loader/dist/cjs.js!./node_modules/uplot/dist/uPlot.min.css"(e,t,o){var i=o("./node_modules/css-loader/dist/runtime/noSourceMaps.js"),n=o.n(i),r=o("./node_modules/css-loader/dist/runtime/api.js"),s=(o.n(r))()(n());s.push([e.id,'.uplot, .uplot *, .uplot *::before, .uplot *::after {box-sizing: border-box;}.uplot {font-family: system-ui, -apple-system, "Segoe UI", Roboto, "Helvetica Neue", Arial, "Noto Sans", sans-serif, "Apple Color Emoji", "Segoe UI Emoji", "Segoe UI Symbol", "Noto Color Emoji";line-height: 1.5;width: min-content;}.u-title {text-align: center;font-size: 18px;font-weight: bold;}.u-wrap {position: relative;user-select: none;}.u-over, .u-under {position: absolute;}.u-under {overflow: hidden;}.uplot canvas {display: block;position: relative;width: 100%;height: 100%;}.u-axis {position: absolute;}.u-legend {font-size: 14px;margin: auto;text-align: center;}.u-inline {display: block;}.u-inline * {display: inline-block;}.u-inline tr {margin-right: 16px;}.u-legend th {font-weight: 600;}.u-legend th > * {vertical-align: middle;display: inline-block;}.u-legend .u-marker {width: 1em;height: 1em;margin-right: 4px;background-clip: padding-box !important;}.u-inline.u-live th::after {content: ":";vertical-align: middle;}.u-inline:not(.u-live) .u-value {display: none;}.u-series > * {padding: 4px;}.u-series th {cursor: pointer;}.u-legend .u-off > * {opacity: 0.3;}.u-select {background: rgba(0,0,0,0.07);position: absolute;pointer-events: none;}.u-cursor-x, .u-cursor-y {position: absolute;left: 0;top: 0;pointer-events: none;will-change: transform;}.u-hz .u-cursor-x, .u-vt .u-cursor-y {height: 100%;border-right: 1px dashed #607D8B;}.u-hz .u-cursor-y, .u-vt .u-cursor-x {width: 100%;border-bottom: 1px dashed #607D8B;}.u-cursor-pt {position: absolute;top: 0;left: 0;border-radius: 50%;border: 0 solid;pointer-events: none;will-change: transform;/*this has to be !important since we set inline "background" shorthand */background-clip: padding-box !important;}.u-axis.u-off, .u-select.u-off, .u-cursor-x.u-off, .u-cursor-y.u-off, .u-cursor-pt.u-off {display: none;}',""]),o.d(t,{},{A:s})},"./node_modules/css-loader/dist/cjs.js!./style/index.css"(e,t,o){var i=o("./node_modules/css-loader/dist/runtime/noSourceMaps.js"),n=o.n(i),r=o("./node_modules/css-loader/dist/runtime/api.js"),s=o.n(r),a=o("./node_modules/css-loader/dist/cjs.js!./node_modules/uplot/dist/uPlot.min.css"),d=o("./node_modules/css-loader/dist/cjs.js!./style/view.css"),l=o("./node_modules/css-loader/dist/cjs.js!./style/lab.css"),m=s()(n());m.i(a.A),m.i(d.A),m.i(l.A),m.push([e.id,`
`,""]),o.d(t,{},{A:m})},"./node_modules/css-loader/dist/cjs.js!./style/lab.css"(e,t,o){var i=o("./node_modules/css-loader/dist/runtime/noSourceMaps.js"),n=o.n(i),r=o("./node_modules/css-loader/dist/runtime/api.js"),s=(o.n(r))()(n());s.push([e.id,`#memmagic-sidebar {
  min-width: 250px;
  overflow-y: auto;
  background: var(--jp-layout-color1);
  outline: none;
}

#memmagic-sidebar .mm-widget {
  border: 0;
}

.mm-output:not(:has(.mm-view)) > .mm-live,
.mm-output:has(.mm-view) > .mm-still {
  display: none;
}

.mm-status-item,
.mm-opener {
  padding: 0 6px;
  border: 0;
  background: none;
  color: var(--jp-ui-font-color1);
  font: var(--jp-ui-font-size1) / 24px var(--jp-ui-font-family);
  white-space: nowrap;
  cursor: pointer;
}

.mm-opener {
  padding: 0 15px;
  color: var(--jp-content-link-color);
}
`,""]),o.d(t,{},{A:s})},"./node_modules/css-loader/dist/cjs.js!./style/view.css"(e,t,o){var i=o("./node_modules/css-loader/dist/runtime/noSourceMaps.js"),n=o.n(i),r=o("./node_modules/css-loader/dist/runtime/api.js"),s=(o.n(r))()(n());s.push([e.id,`/* Jupyter's theme variables, then VS Code's and Colab's, then colours that suit any page. */
.mm-view {
  --mm-faint: var(--jp-ui-font-color2, var(--vscode-descriptionForeground, #858b93));
  --mm-wash: rgba(133, 139, 147, 0.18);
  --mm-blue: #3b86d6;
  --mm-amber: #d9730d;

  container-type: inline-size;
  color: var(
    --jp-ui-font-color1,
    var(--vscode-foreground, var(--colab-primary-text-color, inherit))
  );
  background: var(--jp-layout-color1, var(--vscode-editor-background, transparent));
  font: 12px/1.5 var(--jp-ui-font-family, system-ui, sans-serif);
  font-variant-numeric: tabular-nums;
}

.mm-widget {
  box-sizing: border-box;
  width: 100%;
  min-width: 250px;
  max-width: 860px;
  min-height: 40px;
  border: 1px solid rgba(133, 139, 147, 0.3);
}

.mm-view :is(h2, h3, p, ul, dl, dd, figure) {
  margin: 0;
  padding: 0;
  list-style: none;
}

.mm-view :is(header, section) {
  padding: 10px 12px;
}

.mm-view section {
  border-top: 1px solid var(--mm-wash);
}

@container (min-width: 620px) {
  .mm-sections {
    display: grid;
    grid-template-columns: minmax(0, 2fr) minmax(0, 3fr);
  }
}

.mm-view h2 {
  font-size: 13px;
  font-weight: 600;
}

.mm-view h3 {
  display: flex;
  gap: 8px;
  align-items: baseline;
  margin-bottom: 4px;
  font-size: 12px;
  font-weight: 600;
  white-space: nowrap;
}

.mm-view h3 .mm-faint {
  overflow: hidden;
  font-weight: 400;
  text-overflow: ellipsis;
}

.mm-view code {
  padding: 0;
  background: none;
  color: inherit;
  font: 11px/18px var(--jp-code-font-family, monospace);
}

.mm-view button {
  padding: 0;
  border: 0;
  background: none;
  color: inherit;
  font: inherit;
  text-align: left;
  cursor: pointer;
}

.mm-view :focus-visible {
  outline: 2px solid var(--mm-blue);
  outline-offset: -1px;
}

.mm-view .mm-faint {
  color: var(--mm-faint);
}

.mm-end {
  margin-left: auto;
}

.mm-name {
  display: block;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}

/* As tall idle as running, so that the panel does not jump with every cell. */
.mm-status {
  min-height: 36px;
}

.mm-dot {
  display: inline-block;
  width: 7px;
  height: 7px;
  border-radius: 50%;
  background: #2a9d68;
}

.mm-view :is(.mm-notice, .mm-finding) {
  margin: 6px 0;
  padding: 2px 0 2px 8px;
  border-left: 3px solid var(--mm-amber);
  overflow-wrap: anywhere;
}

.mm-view .mm-primary {
  margin: 6px 0 4px;
  padding: 4px 12px;
  border-radius: 3px;
  background: #1f6fc4;
  color: #fff;
}

.mm-view .mm-primary:disabled {
  opacity: 0.6;
  cursor: default;
}

.mm-headline {
  display: flex;
  gap: 5px;
  align-items: baseline;
}

.mm-headline strong {
  font-size: 22px;
  font-weight: 600;
  line-height: 1.2;
}

.mm-badge {
  margin-left: auto;
  padding: 0 6px;
  border-radius: 9px;
  background: #b3400a;
  color: #fff;
}

.mm-bar {
  display: flex;
  gap: 1px;
  height: 10px;
  margin: 6px 0;
  overflow: hidden;
  border-radius: 3px;
  background: var(--mm-wash);
}

.mm-bar span {
  min-width: 2px;
}

.mm-tone-kernel {
  background: var(--mm-blue);
}

.mm-tone-tensors {
  background: #2a9d68;
}

/* Stripes and an outline tell the parts apart without colour. */
.mm-tone-children {
  background: repeating-linear-gradient(135deg, var(--mm-amber) 0 3px, #f3b877 3px 5px);
}

.mm-tone-other {
  background: repeating-linear-gradient(90deg, #858b93 0 2px, #b4b9bf 2px 3px);
}

.mm-tone-free {
  background: var(--mm-wash);
  box-shadow: inset 0 0 0 1px rgba(133, 139, 147, 0.5);
}

.mm-swatch {
  display: inline-block;
  width: 9px;
  height: 9px;
  margin-right: 6px;
  border-radius: 2px;
}

.mm-view .mm-legend {
  margin-bottom: 4px;
}

.mm-legend div {
  display: flex;
  justify-content: space-between;
}

.mm-view .mm-legend :is(dt, dd) {
  float: none;
  width: auto;
  font-weight: 400;
}

.mm-small-gauge {
  display: grid;
  grid-template-columns: minmax(84px, auto) 1fr minmax(56px, auto);
  gap: 8px;
  align-items: center;
  color: var(--mm-faint);
}

.mm-small-gauge > :last-child {
  text-align: right;
}

.mm-small-gauge .mm-bar {
  height: 4px;
  margin: 0;
}

.mm-view .mm-spans button {
  padding: 1px 6px;
  border-radius: 3px;
  color: var(--mm-faint);
  font-weight: 400;
}

.mm-view .mm-spans [aria-pressed="true"] {
  background: var(--mm-wash);
  color: inherit;
  font-weight: 600;
}

.mm-view figcaption {
  display: flex;
  flex-wrap: wrap;
  gap: 0 10px;
  margin-top: 6px;
  font-size: 11px;
}

.mm-view figcaption i {
  display: inline-block;
  width: 12px;
  margin-right: 4px;
  vertical-align: middle;
}

.mm-chart {
  height: 124px;
  overflow: hidden;
}

.mm-chart .u-select {
  background: rgba(59, 134, 214, 0.25);
}

.mm-view .mm-row {
  display: grid;
  grid-template-columns: minmax(0, 1fr) auto;
  gap: 0 8px;
  box-sizing: border-box;
  width: calc(100% + 12px);
  margin: 0 -6px;
  padding: 2px 6px;
  border-radius: 3px;
}

.mm-view button.mm-row:hover {
  background: var(--mm-wash);
}

.mm-row[aria-current="true"] .mm-name {
  font-weight: 600;
}

.mm-figure {
  white-space: nowrap;
}

.mm-note {
  grid-column: 1 / -1;
  font-size: 11px;
  text-align: right;
}
`,""]),o.d(t,{},{A:s})},"./node_modules/css-loader/dist/runtime/api.js"(e){e.exports=function(e){var t=[];return t.toString=function(){return this.map(function(t){var o="",i=void 0!==t[5];return t[4]&&(o+="@supports (".concat(t[4],") {")),t[2]&&(o+="@media ".concat(t[2]," {")),i&&(o+="@layer".concat(t[5].length>0?" ".concat(t[5]):""," {")),o+=e(t),i&&(o+="}"),t[2]&&(o+="}"),t[4]&&(o+="}"),o}).join("")},t.i=function(e,o,i,n,r){"string"==typeof e&&(e=[[null,e,void 0]]);var s={};if(i)for(var a=0;a<this.length;a++){var d=this[a][0];null!=d&&(s[d]=!0)}for(var l=0;l<e.length;l++){var m=[].concat(e[l]);i&&s[m[0]]||(void 0!==r&&(void 0===m[5]||(m[1]="@layer".concat(m[5].length>0?" ".concat(m[5]):""," {").concat(m[1],"}")),m[5]=r),o&&(m[2]&&(m[1]="@media ".concat(m[2]," {").concat(m[1],"}")),m[2]=o),n&&(m[4]?(m[1]="@supports (".concat(m[4],") {").concat(m[1],"}"),m[4]=n):m[4]="".concat(n)),t.push(m))}},t}},"./node_modules/css-loader/dist/runtime/noSourceMaps.js"(e){e.exports=function(e){return e[1]}},"./style/index.css"(e,t,o){o.r(t);var i=o("./node_modules/style-loader/dist/runtime/injectStylesIntoStyleTag.js"),n=o.n(i),r=o("./node_modules/style-loader/dist/runtime/styleDomAPI.js"),s=o.n(r),a=o("./node_modules/style-loader/dist/runtime/insertBySelector.js"),d=o.n(a),l=o("./node_modules/style-loader/dist/runtime/setAttributesWithoutAttributes.js"),m=o.n(l),u=o("./node_modules/style-loader/dist/runtime/insertStyleElement.js"),p=o.n(u),c=o("./node_modules/style-loader/dist/runtime/styleTagTransform.js"),g=o.n(c),f=o("./node_modules/css-loader/dist/cjs.js!./style/index.css"),h={};h.styleTagTransform=g(),h.setAttributes=m(),h.insert=d().bind(null,"head"),h.domAPI=s(),h.insertStyleElement=p(),n()(f.A,h);let v=f.A&&f.A.locals?f.A.locals:void 0;o.d(t,{},{default:v})},"./node_modules/style-loader/dist/runtime/injectStylesIntoStyleTag.js"(e){var t=[];function o(e){for(var o=-1,i=0;i<t.length;i++)if(t[i].identifier===e){o=i;break}return o}function i(e,i){for(var n={},r=[],s=0;s<e.length;s++){var a=e[s],d=i.base?a[0]+i.base:a[0],l=n[d]||0,m="".concat(d," ").concat(l);n[d]=l+1;var u=o(m),p={css:a[1],media:a[2],sourceMap:a[3],supports:a[4],layer:a[5]};if(-1!==u)t[u].references++,t[u].updater(p);else{var c=function(e,t){var o=t.domAPI(t);return o.update(e),function(t){t?(t.css!==e.css||t.media!==e.media||t.sourceMap!==e.sourceMap||t.supports!==e.supports||t.layer!==e.layer)&&o.update(e=t):o.remove()}}(p,i);i.byIndex=s,t.splice(s,0,{identifier:m,updater:c,references:1})}r.push(m)}return r}e.exports=function(e,n){var r=i(e=e||[],n=n||{});return function(e){e=e||[];for(var s=0;s<r.length;s++){var a=o(r[s]);t[a].references--}for(var d=i(e,n),l=0;l<r.length;l++){var m=o(r[l]);0===t[m].references&&(t[m].updater(),t.splice(m,1))}r=d}}},"./node_modules/style-loader/dist/runtime/insertBySelector.js"(e){var t={};e.exports=function(e,o){var i=function(e){if(void 0===t[e]){var o=document.querySelector(e);if(window.HTMLIFrameElement&&o instanceof window.HTMLIFrameElement)try{o=o.contentDocument.head}catch(e){o=null}t[e]=o}return t[e]}(e);if(!i)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");i.appendChild(o)}},"./node_modules/style-loader/dist/runtime/insertStyleElement.js"(e){e.exports=function(e){var t=document.createElement("style");return e.setAttributes(t,e.attributes),e.insert(t,e.options),t}},"./node_modules/style-loader/dist/runtime/setAttributesWithoutAttributes.js"(e,t,o){e.exports=function(e){var t=o.nc;t&&e.setAttribute("nonce",t)}},"./node_modules/style-loader/dist/runtime/styleDomAPI.js"(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var t=e.insertStyleElement(e);return{update:function(o){var i,n,r;i="",o.supports&&(i+="@supports (".concat(o.supports,") {")),o.media&&(i+="@media ".concat(o.media," {")),(n=void 0!==o.layer)&&(i+="@layer".concat(o.layer.length>0?" ".concat(o.layer):""," {")),i+=o.css,n&&(i+="}"),o.media&&(i+="}"),o.supports&&(i+="}"),(r=o.sourceMap)&&"u">typeof btoa&&(i+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(r))))," */")),e.styleTagTransform(i,t,e.options)},remove:function(){var e;null===(e=t).parentNode||e.parentNode.removeChild(e)}}}},"./node_modules/style-loader/dist/runtime/styleTagTransform.js"(e){e.exports=function(e,t){if(t.styleSheet)t.styleSheet.cssText=e;else{for(;t.firstChild;)t.removeChild(t.firstChild);t.appendChild(document.createTextNode(e))}}}}]);