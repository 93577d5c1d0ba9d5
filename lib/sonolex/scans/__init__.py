"""Pictures and DICOM in: pixels, panes, masks, marks and copies."""
