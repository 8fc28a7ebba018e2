"""Large scenes that take no room: VRT files that repeat others, or are blank."""

from xml.etree.ElementTree import Element, ElementTree, SubElement


def write_vrt(path, width, height, parts=(), bands=1, overviews=""):
    """`parts` are pairs of a file and the rectangle that its top-left corner fills."""
    root = Element("VRTDataset", rasterXSize=str(width), rasterYSize=str(height))
    for number in map(str, range(1, bands + 1)):
        band = SubElement(root, "VRTRasterBand", dataType="Byte", band=number)
        for file, (x0, y0, x1, y1) in parts:
            source, size = SubElement(band, "SimpleSource"), {"xSize": str(x1 - x0), "ySize": str(y1 - y0)}
            SubElement(source, "SourceFilename", relativeToVRT=str(int(file[0] != "/"))).text = file
            SubElement(source, "SourceBand").text = number
            SubElement(source, "SrcRect", xOff="0", yOff="0", **size)
            SubElement(source, "DstRect", xOff=str(x0), yOff=str(y0), **size)
    if overviews:
        SubElement(root, "OverviewList").text = overviews
    ElementTree(root).write(path)
    return path
