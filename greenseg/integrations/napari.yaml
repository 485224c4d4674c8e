name: greenseg
display_name: greenseg
contributions:
  commands:
    - id: greenseg.segment
      title: Segment
      python_name: greenseg.integrations.napari:segment_widget
    - id: greenseg.train
      title: Train from labels
      python_name: greenseg.integrations.napari:train_widget
  widgets:
    - command: greenseg.segment
      display_name: Segment
    - command: greenseg.train
      display_name: Train from labels
