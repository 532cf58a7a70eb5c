  i = 0
  i = iachar(i)
