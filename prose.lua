-- Acts on the empty spans that helpers/paper/prose.py leaves in the paper's sentences.
--
--   omitted  Its line is left out.
--   absent   Its paragraph is left out.
--   untrue   The render fails, and quotes its line.

local KINDS = pandoc.List { "kept", "omitted", "absent", "untrue" }
local untrue = pandoc.List()

-- Splits a paragraph at the line ends of its source, and takes the spans out.
local function lines_of(inlines)
  local lines = pandoc.List { { words = pandoc.Inlines {} } }
  for _, inline in ipairs(inlines) do
    local line = lines[#lines]
    local function noted(span)
      if KINDS:includes(span.classes[1]) then
        line[span.classes[1]] = true
        return {}
      end
    end
    if inline.t == "SoftBreak" then
      lines:insert { words = pandoc.Inlines {} }
    else
      line.words:extend(pandoc.Inlines { inline }:walk { Span = noted })
    end
  end
  return lines
end

local function is_space(inline)
  return inline ~= nil and inline.t == "Space"
end

local function trimmed(words)
  while is_space(words[1]) do words:remove(1) end
  while is_space(words[#words]) do words:remove() end
  return words
end

local function paragraph(block)
  local lines = lines_of(block.content):filter(function(line) return not line.omitted end)
  if #lines == 0 or lines:find_if(function(line) return line.absent end) then
    return {}
  end
  local content = pandoc.Inlines {}
  for _, line in ipairs(lines) do
    local words = trimmed(line.words)
    if line.untrue then untrue:insert(pandoc.utils.stringify(words)) end
    if #content > 0 and #words > 0 then content:insert(pandoc.SoftBreak()) end
    content:extend(words)
  end
  block.content = content
  return block
end

local function without_empty_items(list)
  list.content = list.content:filter(function(item) return #item > 0 end)
  return #list.content > 0 and list or {}
end

local function stop_if_untrue()
  for _, sentence in ipairs(untrue) do
    io.stderr:write("The tables no longer agree with this sentence: ", sentence, "\n")
  end
  if #untrue > 0 then os.exit(1) end
end

return {
  { Para = paragraph, Plain = paragraph, BulletList = without_empty_items },
  { Pandoc = stop_if_untrue },
}
